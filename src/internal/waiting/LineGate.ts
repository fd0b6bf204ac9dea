import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Account, Holding } from "../collections/Shares.ts"
import { isRefusal } from "../model/guards.ts"
import { refusedBy } from "../model/refusals.ts"
import { type Applicant, Blocked, type Gate, type Score } from "../runner/Gate.ts"
import type { WaitingGate } from "../runner/Plan.ts"
import type { Host } from "../runner/Target.ts"
import type { Bounds } from "../time/Enclosing.ts"
import type { Wait } from "../time/Wait.ts"
import { closedWhileWaiting, Closing } from "./Closing.ts"
import { Line } from "./Line.ts"
import { Standstill } from "./Standstill.ts"

/** Milliseconds before asking again after `BulkheadFull`, which names no time. No call may be running to wake the line. */
const UNKNOWN_WAIT = 100

/** One attempt's stay in a line, and what it holds of the gates behind it. */
class Ticket {
  readonly line: Line
  /** Its place in the line, unless it went straight to the front. */
  readonly place: Wait | undefined
  readonly callers: ReadonlyArray<Bounds>
  readonly account: Account | undefined
  holding: Holding | undefined = undefined
  permit: unknown = undefined
  isInLine = true
  overdraws = false

  constructor(line: Line, applicant: Applicant, callers: ReadonlyArray<Bounds>, now: number) {
    const account = line.accountOf(applicant, now)
    this.line = line
    this.place = line.join(applicant, account)
    this.account = this.place?.account ?? account
    this.callers = callers
  }

  get isAtFront(): boolean {
    return this.place === undefined || this.place.result === "granted"
  }
}

/**
 * A policy's gates for calls with `wait: true`. They stand in line, and the one at the front sits out any refusal. In a
 * standstill, each line may have one call running beyond the limit. Once the policy has closed, no call waits.
 */
export class LineGate implements WaitingGate {
  private readonly host: Host
  private readonly gate: Gate | undefined
  private readonly closing: Closing
  /** A call must not stand behind one that may be waiting for it, so streams and each depth of nesting have their own. */
  private lines: Map<string, Line> | undefined = undefined
  private knownStandstill: Standstill | undefined = undefined

  constructor(host: Host, gate: Gate | undefined) {
    this.host = host
    this.gate = gate
    this.closing = Closing.of(host.identity)
  }

  admit(applicant: Applicant, held: Ticket | undefined, now: number): Ticket | Blocked<Ticket> {
    const ticket = held ?? this.join(applicant, now)
    if (!this.closing.isClosed) return this.ask(ticket, applicant, now)
    // The backlog must not start, though a later call still may if it need not wait.
    const answer = held === undefined ? this.ask(ticket, applicant, now) : undefined
    const waits = answer === undefined || (answer instanceof Blocked && answer.wait !== undefined)
    return waits ? this.turnAway(ticket, applicant) : answer
  }

  start(ticket: Ticket, applicant: Applicant, now: number): void {
    this.gate?.start?.(ticket.permit, applicant, now)
    ticket.line.isStuck = ticket.overdraws
    // The line cannot tell which gate is the scarce one. It goes by time held if there are slots, and else by cost.
    if (this.gate?.hasSlots) ticket.holding = ticket.account?.hold(now)
    else ticket.account?.take(Math.max(1, applicant.cost), now)
    this.leaveLine(ticket)
  }

  score({ permit }: Ticket, applicant: Applicant, score: Score, now: number): void {
    this.gate?.score?.(permit, applicant, score, now)
  }

  withdraw({ permit }: Ticket, applicant: Applicant, error: unknown, now: number): void {
    if (permit !== undefined) this.gate!.withdraw?.(permit, applicant, error, now)
  }

  release(ticket: Ticket, applicant: Applicant): void {
    const { holding, line } = ticket
    holding?.account.letGo(holding, this.host.timer.now())
    this.releasePermit(ticket, applicant)
    if (ticket.overdraws) line.isOverdrawn = false
    this.leaveLine(ticket)
    // It may have held the trial that another line's front was refused.
    this.wake()
    line.rouseIfStuck()
  }

  setIdle(stream: Bounds, reader: Fiber.Fiber<unknown, unknown> | undefined): void {
    if (this.gate?.hasSlots) this.standstill.setIdle(stream, reader)
  }

  /** Something has changed that may let the calls at the front in. */
  wake(): void {
    for (const line of this.lines?.values() ?? []) line.wakeFront()
  }

  private get standstill(): Standstill {
    return (this.knownStandstill ??= new Standstill(this.host))
  }

  private ask(ticket: Ticket, applicant: Applicant, now: number): Ticket | Blocked<Ticket> {
    const { line } = ticket
    if (!ticket.isAtFront) return Blocked.until(ticket.place!.untilOver(), ticket)
    const unpaidUntil = applicant.unpaidUntil?.(now)
    if (unpaidUntil !== undefined) return Blocked.until(line.restUntil(unpaidUntil, applicant), ticket)
    if (line.mayOverdraw) {
      this.startOver(ticket, applicant, now)
      line.isOverdrawn = ticket.overdraws = applicant.overdraws = true
    }

    const answer = this.gate?.admit(applicant, ticket.permit, now) as Blocked<unknown> | undefined
    ticket.permit = answer?.isBlocked ? (answer.permit ?? ticket.permit) : answer
    if (!answer?.isBlocked) return ticket
    const { error, wait } = answer
    if (wait === undefined && !isRefusal(error)) return answer.holding(ticket)
    if (this.gate!.hasSlots) line.watch(applicant, now)
    if (!isRefusal(error)) return Blocked.until(line.atFront(wait!), ticket)
    this.startOver(ticket, applicant, now)
    const millis = error._tag === "BulkheadFull" ? UNKNOWN_WAIT : Duration.toMillis(error.retryAfter)
    return Blocked.until(line.restUntil(now + millis, applicant), ticket)
  }

  /** A retry leaves its call with the last result. Otherwise it is a defect, as a waiting call's type has no refusals. */
  private turnAway(ticket: Ticket, { number }: Applicant): Blocked<Ticket> {
    const { identity, name } = this.host
    const error = closedWhileWaiting(name)
    if (number > 1) return Blocked.refuse(error).holding(ticket)
    return Blocked.until(Effect.die(refusedBy(identity, error)), ticket)
  }

  private join(applicant: Applicant, now: number): Ticket {
    const { standstill } = this
    const callers = standstill.callersOf(applicant)
    const kind = applicant.isStream ? `stream ${standstill.streamsLeftIdle()}` : "call"
    const name = `${applicant.rank} ${callers.length} ${kind}`
    const lines = (this.lines ??= new Map())
    if (!lines.has(name)) lines.set(name, new Line(standstill, this.closing))
    const line: Line = lines.get(name)
    standstill.countWaiting(callers, 1)
    line.rouseIfStuck()
    return new Ticket(line, applicant, callers, now)
  }

  private leaveLine(ticket: Ticket): void {
    if (!ticket.isInLine) return
    ticket.isInLine = false
    this.standstill.countWaiting(ticket.callers, -1)
    if (ticket.isAtFront) ticket.line.leaveFront()
    else ticket.place!.withdraw()
  }

  /** Gives everything back, in order to ask again. */
  private startOver(ticket: Ticket, applicant: Applicant, now: number): void {
    this.withdraw(ticket, applicant, undefined, now)
    this.releasePermit(ticket, applicant)
  }

  private releasePermit(ticket: Ticket, applicant: Applicant): void {
    const { permit } = ticket
    ticket.permit = undefined
    if (permit !== undefined) this.gate!.release?.(permit, applicant)
  }
}
