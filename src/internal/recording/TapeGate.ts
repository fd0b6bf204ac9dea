import type * as Fiber from "effect/Fiber"
import type { Outcome } from "../../Traffic.ts"
import type { Attempt } from "../runner/Attempt.ts"
import type { Applicant, Gate, Score } from "../runner/Gate.ts"
import type { WaitingGate } from "../runner/Plan.ts"
import type { Bounds } from "../time/Enclosing.ts"
import { OUTCOMES } from "./Step.ts"
import type { Tape } from "./Tape.ts"

const outcomeOf = ({ ending, hasExpired, judgement }: Attempt<unknown, unknown>): Outcome => {
  const { isDependencysFault, retry } = judgement
  // A 504 or a client's own timeout is an answer, which would come just the same under another policy.
  if (ending === "timeout" && retry && !hasExpired) return "failure"
  if (ending === "success" || ending === "ignored") return ending
  if (ending === "refused") return "ignored"
  if (ending === "overload") return isDependencysFault ? "overload" : "throttled"
  if (ending === "failure" || ending === "defect") return isDependencysFault ? "down" : "failure"
  return "cutOff"
}

const mayBeDelayed = (applicant: Applicant): boolean =>
  (applicant as Attempt<unknown, unknown>).call.options?.delay !== undefined

/** Stands in front of a policy's gates, and notes on a tape what passes. */
export class TapeGate implements WaitingGate {
  readonly hasSlots: boolean
  private readonly gate: Gate | undefined
  private readonly tape: Tape
  private readonly origin: number
  /** A `delay` moves an attempt's `startedAt`, and its result must go to the step that counted its start. */
  private readonly firstStarts = new WeakMap<Applicant, number>()

  constructor(gate: Gate | undefined, tape: Tape, origin: number) {
    this.hasSlots = gate?.hasSlots === true
    this.gate = gate
    this.tape = tape
    this.origin = origin
  }

  admit(applicant: Applicant, held: unknown, now: number): unknown {
    if (held === undefined && applicant.number === 1) this.tape.arrived(now - this.origin)
    return this.gate === undefined || this.gate.admit(applicant, held, now)
  }

  start(permit: unknown, applicant: Applicant, now: number): void {
    this.tape.started(now - this.origin)
    if (mayBeDelayed(applicant)) this.firstStarts.set(applicant, now)
    this.gate?.start?.(permit, applicant, now)
  }

  score(permit: unknown, applicant: Applicant, score: Score, now: number): void {
    const { tape } = this
    const { ending, latency, stage } = score
    const attempt = applicant as Attempt<unknown, unknown>
    const startedAt = mayBeDelayed(attempt) ? this.firstStarts.get(attempt)! : attempt.startedAt
    if (stage === "closed") tape.streamMillis += now - startedAt - latency
    else
      tape.answered(startedAt - this.origin, ending === "success" ? 0 : OUTCOMES.indexOf(outcomeOf(attempt)), latency)
    if (stage !== "opened") tape.ended()
    this.gate?.score?.(permit, applicant, score, now)
  }

  withdraw(permit: unknown, applicant: Applicant, error: unknown, now: number): void {
    this.gate?.withdraw?.(permit, applicant, error, now)
  }

  release(permit: unknown, applicant: Applicant): void {
    this.gate?.release?.(permit, applicant)
  }

  isRefusing(now: number): boolean {
    return this.gate?.isRefusing?.(now) === true
  }

  setIdle(stream: Bounds, reader: Fiber.Fiber<unknown, unknown> | undefined): void {
    ;(this.gate as WaitingGate).setIdle(stream, reader)
  }
}
