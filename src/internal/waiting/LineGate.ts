import * as Duration from "effect/Duration"
import { isRefusal } from "../../Errors.ts"
import { RANKS } from "../collections/WaitQueue.ts"
import { type Applicant, Blocked, type Gate, type Score } from "../runner/Gate.ts"
import type { Wait } from "../time/Wait.ts"
import { Line } from "./Line.ts"

/** Milliseconds before asking again after `BulkheadFull`, which names no time. No call may be running to wake the line. */
const UNKNOWN_WAIT = 100

/** One attempt's stay in a line, and what it holds of the gates behind it. */
class Ticket {
  readonly line: Line
  /** Its place in the line, unless it went straight to the front. */
  readonly place: Wait | undefined
  rest: Wait | undefined = undefined
  permit: unknown = undefined
  private isInLine = true

  constructor(line: Line, applicant: Applicant) {
    this.line = line
    this.place = line.join(applicant, applicant.number > 1)
  }

  get isAtFront(): boolean {
    return this.place === undefined || this.place.result === "granted"
  }

  leaveLine(): void {
    if (!this.isInLine) return
    this.isInLine = false
    this.rest?.withdraw()
    if (this.isAtFront) this.line.leaveFront()
    else this.place!.withdraw()
  }
}

/** A policy's gates for calls with `wait: true`. They stand in line, and the one at the front sits out any refusal. */
export class LineGate implements Gate<Ticket> {
  private readonly gate: Gate | undefined
  /** One for each priority, made when first needed. */
  private readonly lines: Array<Line | undefined> = Array.from({ length: RANKS })

  constructor(gate: Gate | undefined) {
    this.gate = gate
  }

  admit(applicant: Applicant, held: Ticket | undefined, now: number): Ticket | Blocked<Ticket> {
    const ticket = held ?? new Ticket((this.lines[applicant.rank] ??= new Line()), applicant)
    if (!ticket.isAtFront) return Blocked.until(ticket.place!.untilOver(), ticket)
    const unpaidUntil = applicant.unpaidUntil?.(now)
    if (unpaidUntil !== undefined) return this.restUntil(unpaidUntil, ticket, applicant)

    const answer = this.gate?.admit(applicant, ticket.permit, now) as Blocked<unknown> | undefined
    ticket.permit = answer?.isBlocked ? (answer.permit ?? ticket.permit) : answer
    if (!answer?.isBlocked) return ticket
    const { error, wait } = answer
    if (wait !== undefined) return Blocked.until(ticket.line.atFront(wait), ticket)
    if (!isRefusal(error)) return answer.holding(ticket)
    this.withdraw(ticket, applicant, undefined, now)
    this.releasePermit(ticket, applicant)
    const millis = error._tag === "BulkheadFull" ? UNKNOWN_WAIT : Duration.toMillis(error.retryAfter)
    return this.restUntil(now + millis, ticket, applicant)
  }

  start(ticket: Ticket, applicant: Applicant, now: number): void {
    this.gate?.start?.(ticket.permit, applicant, now)
    ticket.leaveLine()
  }

  score({ permit }: Ticket, applicant: Applicant, score: Score, now: number): void {
    this.gate?.score?.(permit, applicant, score, now)
  }

  withdraw({ permit }: Ticket, applicant: Applicant, error: unknown, now: number): void {
    if (permit !== undefined) this.gate!.withdraw?.(permit, applicant, error, now)
  }

  release(ticket: Ticket, applicant: Applicant): void {
    this.releasePermit(ticket, applicant)
    ticket.leaveLine()
    ticket.line.wakeFront()
  }

  /** Something has changed that may let the calls at the front in. */
  wake(): void {
    for (const line of this.lines) line?.wakeFront()
  }

  private releasePermit(ticket: Ticket, applicant: Applicant): void {
    const { permit } = ticket
    ticket.permit = undefined
    if (permit !== undefined) this.gate!.release?.(permit, applicant)
  }

  private restUntil(time: number, ticket: Ticket, applicant: Applicant): Blocked<Ticket> {
    ticket.rest = ticket.line.rest(applicant, time)
    return Blocked.until(ticket.line.atFront(ticket.rest.untilOver()), ticket)
  }
}
