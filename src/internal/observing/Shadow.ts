import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import { pick } from "effect/Struct"
import type { Timeout } from "../../Errors.ts"
import { Alarm } from "../collections/AlarmHeap.ts"
import { millisOf } from "../model/duration.ts"
import { timeout } from "../model/errors.ts"
import { isTrouble, SUCCESS } from "../model/verdict/Judgement.ts"
import { effectBody } from "../runner/bodies.ts"
import { run } from "../runner/Call.ts"
import type { RunOptions } from "../runner/RunOptions.ts"
import type { Route } from "../runner/Gate.ts"
import type { Host, Place, Target } from "../runner/Target.ts"
import { OpenEnded } from "../stream/OpenEnded.ts"
import type { Beginning, StreamAttempt } from "../stream/StreamAttempt.ts"
import { ROUNDING } from "../time/Timer.ts"
import type { Moment, RealCall, Sample } from "./RealCall.ts"

/** A route that says where its latest attempt went. */
export interface Trail extends Route {
  readonly latest: unknown
}

/**
 * The call that would have been. It goes through the runner and the policy's own gates like any other, with retries,
 * hedges and time limits, but its work only replays what the dependency did with a real attempt. Its alarm ends a
 * stream: at its total limit, or at its idle limit, which runs while the real consumer waits.
 */
export class Shadow extends Alarm implements Target, Place {
  readonly host: Host
  readonly route: Trail | undefined
  fiber: Fiber.Fiber<unknown, unknown> | undefined = undefined
  /** The real call has been let in, in this same step. */
  isAbreast = false
  ring: (now: number) => void = constVoid
  private readonly real: RealCall
  /** The policy's latest real attempts, the oldest first. */
  private readonly recent: ReadonlyArray<Sample>
  private readonly replayed: Array<Sample> = []
  /** What the attempt that is about to be judged has just replayed. */
  private latest: Moment = { after: 0, judgement: SUCCESS, isOpen: false }
  private opening: OpenEnded | undefined = undefined

  constructor(host: Host, route: Trail | undefined, real: RealCall, recent: ReadonlyArray<Sample>) {
    super()
    this.host = host
    this.route = route
    this.real = real
    this.recent = recent
  }

  call(more?: RunOptions): Effect.Effect<unknown, unknown> {
    const { said, sample } = this.real
    return run(this, effectBody, undefined, {
      ...pick(said, ["canRepeat", "cost", "hedge", "idempotent", "isLocal", "runsOnce", "timeout", "wait"]),
      usual: () => this.latest.judgement,
      actualCost: said.actualCost && (() => this.latest.actualCost),
      // A worker that has yet to load would have kept the attempt from starting too.
      delay: { until: (now) => (this.replayed.at(-1) === sample ? (sample.startedAt ?? now) : -Infinity) },
      ...more
    })
  }

  /** A call whose attempt stays open for as long as the one that it replays. */
  stream(): Effect.Effect<unknown, unknown> {
    const { name, plan, timer } = this.host
    const { idleTimeout, totalTimeout = Infinity } = this.real.said
    const body = (this.opening = new OpenEnded())
    const total = millisOf(totalTimeout)
    const endsAt = timer.now() + total
    const readToEnd = (attempt: StreamAttempt, end: Effect.Effect<Moment>): Effect.Effect<unknown, unknown> => {
      const idle = millisOf(idleTimeout ?? attempt.timeLimit)
      const outOfTime = Effect.callback<never, Timeout>((resume) => {
        this.ring = (now) => {
          if (endsAt - now > ROUNDING) return resume(Effect.fail(timeout(name, "read", idle)))
          const error = timeout(name, "deadline", total)
          attempt.call.report({ _tag: "TimedOut", error })
          resume(Effect.fail(error))
        }
        this.real.onRead = (isWaiting) => timer.set(this, isWaiting ? Math.min(timer.now() + idle, endsAt) : endsAt)
        timer.set(this, endsAt)
      })
      return Effect.raceFirst(end, outOfTime).pipe(
        Effect.flatMap((moment) => {
          attempt.actualCost = (this.latest = moment).actualCost
          return isTrouble(moment.judgement.ending) ? Effect.fail("a broken stream") : Effect.void
        }),
        Effect.tapError((error) => Effect.sync(() => attempt.judgeRead(Exit.fail(error), { isOwnFault: false })))
      )
    }
    return this.call({ body, ownDeadline: Math.min(total, plan.config.deadline) }).pipe(
      Effect.flatMap((opened) => {
        const { rest } = opened as Beginning<unknown, Effect.Effect<Moment>>
        return body.attempt!.isOpen ? readToEnd(body.attempt!, rest!) : Effect.void
      }),
      Effect.onExit((exit) => {
        this.real.onRead = undefined
        timer.clear(this)
        return body.close(exit) ?? Effect.void
      })
    )
  }

  enter(): Place {
    return this
  }

  workFor(): unknown {
    const { opening, real, replayed } = this
    const sample = this.nextSample()
    // Beside its own real attempt, it ends in the same step.
    const startedAt = this.isAbreast ? undefined : this.host.timer.now()
    this.isAbreast = false
    sample.isTaken ||= replayed.length === 0
    replayed.push(sample)
    const end = this.replay(sample.ended, startedAt)
    const answer = Effect.map(this.replay(sample.answered, startedAt), (moment) => {
      const head = (this.latest = moment).answer
      return opening === undefined ? head : { head, rest: moment.isOpen ? end : undefined }
    })
    return Effect.onInterrupt(answer, () => (real.isUnstoppable ? end : Effect.void))
  }

  /**
   * An attempt that starts later than its real one, after a queue or as a retry, meets the dependency as it is by then.
   * The latest real attempt is the best witness of that. First attempts take one each, so that none counts twice.
   */
  private nextSample(): Sample {
    const { real, recent, replayed, route } = this
    const isFresh = (sample: Sample): boolean =>
      sample.endpoint === route?.latest && (replayed.length > 0 ? !replayed.includes(sample) : !sample.isTaken)
    return (this.isAbreast ? undefined : recent.findLast(isFresh)) ?? real.sample
  }

  private replay(moment: Deferred.Deferred<Moment>, startedAt: number | undefined): Effect.Effect<Moment> {
    const { timer } = this.host
    return Effect.tap(Deferred.await(moment), ({ after }) => {
      const left = startedAt === undefined ? 0 : startedAt + after - timer.now()
      return left > ROUNDING ? timer.clock.sleep(Duration.millis(left)) : Effect.void
    })
  }
}
