/** A gate decides whether an attempt may start now. The runner knows gates only through this file. */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import type { Decision } from "../../Event.ts"
import type { SectionStates } from "../../Snapshot.ts"
import type { Ending } from "../model/Ending.ts"
import type { QuotaNews } from "../model/QuotaNews.ts"
import type { Judgement } from "../model/verdict/Judgement.ts"
import type { Enclosing } from "../time/Enclosing.ts"
import type { PlatformRequest } from "../time/PlatformRequest.ts"
import type { Timer } from "../time/Timer.ts"

/** An attempt, as a gate sees it. */
export interface Applicant {
  /** Which attempt of its call this is, from 1. */
  readonly number: number
  /** Its priority, from 0 for the least important. */
  readonly rank: number
  /** What it reserves of `maxCost`, or 0. */
  readonly cost: number
  /** False for a hedge, which is worth nothing unless it starts at once. */
  readonly mayWait: boolean
  /** The call has `wait: true`. A gate with a queue should let it in whatever the bounds: only one such comes at a time. */
  readonly waits?: boolean
  /** Set for a waiting call that the holders of all the slots may be waiting for. It gets a slot beyond the limit. */
  overdraws?: boolean
  /** Set for a waiting call whose result left a circuit open, or still on trial. */
  wasTrial?: boolean
  /** A waiting call's retry, which has had its wait and goes before new calls. */
  readonly goesFirst?: boolean
  readonly isStream?: boolean
  /** The policy's own deadline, or `Infinity`. */
  readonly deadlineAt: number
  readonly enclosing: Enclosing
  readonly span: Tracer.AnySpan | undefined
  readonly timer: Timer
  readonly request: PlatformRequest | undefined
  /** Set if a gate is to choose where the call's attempts go. */
  readonly route?: Route | undefined
  /** The caller's, for a gate that goes by more of it than the priority. */
  readonly callersContext: Context.Context<never>
  /** Pays for a waiting call's retry if that is still owed, or says when to try again. */
  unpaidUntil?(now: number): number | undefined
  /** Tells it that only this instance's share of a fleet's limit holds it up. */
  waitsForShare?(now: number): void
}

/** One call's memory of where its attempts went. The gate that chooses writes to it, and the work reads it. */
export interface Route {
  /**
   * Sends the next attempt somewhere new, if such a place is well, so that it need not wait for the last one to recover.
   * `notBefore` is the earliest that the places already tried may be called again.
   */
  divert(now: number, notBefore: number, cost: number): boolean
}

/** What became of an attempt that started. Times are in milliseconds. */
export interface Score {
  /** It differs from the judgement's where the dependency is not to blame. */
  readonly ending: Ending
  readonly judgement: Judgement
  /** A stream is scored twice: when it has `"opened"`, and with its real result when it has `"closed"`. */
  readonly stage: "whole" | "opened" | "closed"
  /** For a stream, the time that it took to open. It leaves out this process's own stalls. */
  readonly latency: number
  /** What it was allowed, or `Infinity`. */
  readonly timeLimit: number
  /** For an open stream that its reader left: how long its source had been silent, if that was most of its life. */
  readonly silence?: number | undefined
  /** If it failed: what kind of error that was. */
  readonly errorTag?: string | undefined
  /** The value, element or error that was judged. */
  readonly answer: unknown
  readonly enclosing: Enclosing
  /** What its value says that it really cost. */
  readonly actualCost: number | undefined
  /** Reads what its answer said about the provider's quota. */
  quotaNews(): QuotaNews | undefined
}

/** A gate's answer when the attempt may not start: wait and then ask again, or give up with an error. */
export class Blocked<Permit = never> {
  /** Tells it from a permit, several times faster than `instanceof` does. */
  readonly isBlocked = true
  readonly wait: Effect.Effect<void> | undefined
  readonly permit: Permit | undefined
  readonly error: unknown

  private constructor(wait: Effect.Effect<void> | undefined, permit: Permit | undefined, error: unknown) {
    this.wait = wait
    this.permit = permit
    this.error = error
  }

  static refuse(error: unknown): Blocked {
    return new Blocked<never>(undefined, undefined, error)
  }

  /** `wait` must end by the applicant's deadline. Meanwhile the attempt holds `permit`, as its place in the queue. */
  static until<Permit = never>(wait: Effect.Effect<void>, permit?: Permit): Blocked<Permit> {
    return new Blocked(wait, permit, undefined)
  }

  /** The same answer from a gate that is around this one. */
  holding<Outer>(permit: Outer): Blocked<Outer> {
    return new Blocked(this.wait, permit, this.error)
  }
}

/**
 * A permit is whatever the gate wants to remember about one attempt, and never `undefined`. The runner keeps it, and
 * hands it to `release` exactly once, wherever an interruption lands. No method may run an effect of the user's.
 */
export interface Gate<Permit = unknown> {
  /** True if a permit is a slot, which must stay taken while work that was abandoned further in is still running. */
  readonly hasSlots?: boolean
  /** After a wait at any gate, each is asked again, with the permit that it gave before. A new one replaces that. */
  admit(applicant: Applicant, held: Permit | undefined, now: number): Permit | Blocked<Permit>
  /** The attempt has passed every gate. */
  start?(permit: Permit, applicant: Applicant, now: number): void
  /** Its result is known. Its work may still be running. */
  score?(permit: Permit, applicant: Applicant, score: Score, now: number): void
  /** It will not start. `error` is what turned it away, if it was not interrupted. `release` follows. */
  withdraw?(permit: Permit, applicant: Applicant, error: unknown, now: number): void
  /** Nothing of the attempt is running. */
  release?(permit: Permit, applicant: Applicant): void
  /** Whether a retry would be refused for some time to come. */
  isRefusing?(now: number): boolean
}

type GateSection = Exclude<keyof SectionStates, "retry">

/** A gate that is a section of a policy. */
export interface SectionGate<Config = unknown, State = unknown, Permit = unknown> extends Gate<Permit> {
  configure(config: Config, now: number): void
  snapshot(now: number): State
  /** For how much longer a fresh gate would let through more than this one. A key is kept until then. */
  keepFor?(now: number): number
  /** The policy's circuit, which refuses calls when it is open, has changed its state. */
  circuitMoved?(now: number): void
}

/** What a gate may ask of its policy. */
export interface GateHost {
  readonly name: string
  readonly timer: Timer
  report(decision: Decision, span: Tracer.AnySpan | undefined): void
  recordQueueTime(millis: number, now: number): void
  /** The gate holds calls back because the dependency has said so. */
  askedToWait?(until: number, now: number): void
  /** Tells the other gates. */
  circuitMoved(now: number): void
}

/** A number for the metrics, read from a snapshot. Its name lacks the `resilience_` prefix. */
export interface Gauge<State = unknown> {
  readonly name: string
  readonly description: string
  read(state: State): number
  readonly labels?: Readonly<Record<string, string>>
  /** A keyed policy has it once for each key. Keep those few. */
  readonly perKey?: true
  /** For policies that share the series: the highest value, instead of the sum. */
  readonly highest?: true
}

/** The class of a section's gate. */
export interface GateKind<Made extends SectionGate = SectionGate> {
  new (config: never, host: GateHost): Made
  readonly section: GateSection
  readonly gauges: ReadonlyArray<Gauge>
}
