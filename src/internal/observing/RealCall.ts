import * as Deferred from "effect/Deferred"
import * as Exit from "effect/Exit"
import type { PromiseOptions } from "../../Policy.ts"
import { isTrouble, type Judgement } from "../model/verdict/Judgement.ts"
import type { Attempt } from "../runner/Attempt.ts"
import type { Applicant } from "../runner/Gate.ts"
import type { StreamRunOptions } from "../stream/stream.ts"

/** Something that happened to a real attempt, `after` milliseconds from its start. */
export interface Moment {
  readonly after: number
  readonly judgement: Judgement
  /** It is a stream, and goes on. */
  readonly isOpen: boolean
  /** Kept only if a gate or a retry has a use for it. */
  readonly answer?: unknown
  readonly actualCost?: number | undefined
}

/** What the dependency did with one real attempt. Shadows replay it, even while it is still going on. */
export class Sample {
  /** Its result, or for a stream its start. */
  readonly answered = Deferred.makeUnsafe<Moment>()
  /** Nothing of it is running. */
  readonly ended = Deferred.makeUnsafe<Moment>()
  startedAt: number | undefined = undefined
  /** Under a balancer, where it went. */
  endpoint: unknown = undefined
  /** Some call's first attempt has replayed it. */
  isTaken = false

  note(moment: "answered" | "ended", attempt: Attempt<unknown, unknown>, now: number): void {
    const { actualCost, answer, ending, isOpen } = attempt
    // What the value holds is the real caller's, and no shadow may free it.
    const { drop: _, ...judgement } = attempt.judgement
    const isOfUse = moment === "answered" && (isTrouble(ending) || judgement.retry || attempt.quotaNews() !== undefined)
    const after = now - this.startedAt!
    const noted = {
      after,
      isOpen,
      judgement: { ...judgement, ending },
      answer: isOfUse ? answer : undefined,
      actualCost
    }
    Deferred.doneUnsafe(this[moment], Exit.succeed(noted))
  }
}

/** A call to a policy that only observes: what it said of itself, and what became of it. */
export class RealCall {
  readonly said: StreamRunOptions
  readonly sample = new Sample()
  /** A timeout could not stop its work, which would keep its slot to the end. */
  isUnstoppable = false
  /** Told when the stream's consumer begins to wait for the source, and when the wait is over. */
  onRead: ((isWaiting: boolean) => void) | undefined = undefined

  constructor(said: StreamRunOptions) {
    this.said = said
  }

  notePromise(work: PromiseOptions<unknown, unknown>): void {
    this.isUnstoppable = (typeof work === "function" ? work : work.try).length === 0
  }
}

/** For an attempt under a lifted plan. */
export const realCallOf = (attempt: Applicant): RealCall =>
  ((attempt as Attempt<unknown, unknown>).call.options as { readonly real: RealCall }).real
