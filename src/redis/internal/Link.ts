import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Metric from "effect/Metric"
import * as Random from "effect/Random"
import type * as Scope from "effect/Scope"
import { type Core, counterOf, type Timer } from "../../internal/kit.ts"
import type { Send } from "./connection.ts"
import { Member } from "./Member.ts"
import type { Settings } from "./settings.ts"

/** However long the lease, a Redis that does not answer delays a shutdown by no more than this. */
const LONGEST_FAREWELL = 2000

const counter =
  (name: string, description: string) =>
  ({ core }: Member, amount: number): Effect.Effect<void> =>
    Metric.update(counterOf(name, description, { policy: core.name }), amount)

const countFailures = counter("fleet_sync_failures_total", "Failed connections and exchanges with Redis")
const countUnreadable = counter("fleet_unreadable_total", "Times that the state in Redis was unreadable")

const about = ({ core }: Member, message: string): string => `Fleet of ${JSON.stringify(core.name)}: ${message}`

/** Runs beside an exchange, until that is answered. */
const giveUp = (member: Member, { lateAfter, timeout }: Settings): Effect.Effect<never, Cause.TimeoutError> =>
  Effect.gen(function* () {
    // In two halves, so that after a pause of this process an answer that has arrived is read first.
    yield* Effect.sleep(lateAfter / 2)
    yield* Effect.sleep(lateAfter / 2)
    member.answerIsLate()
    yield* Effect.sleep(timeout - lateAfter)
    return yield* new Cause.TimeoutError(`Redis did not answer within ${Math.round(timeout)} ms`)
  })

/** Keeps an instance's members in touch with Redis, in the background, through any failure. */
export class Link {
  /** Opens once every member has its shares or has failed to reach Redis. */
  readonly started = Latch.makeUnsafe()
  private readonly members: ReadonlyArray<Member>
  private readonly settings: Settings
  private readonly context: Context.Context<never>
  private readonly timer: Timer
  private readonly hurried = Latch.makeUnsafe()
  private readonly failing = new Set<Member>()
  private hurriedAt = -Infinity

  constructor(cores: ReadonlyArray<Core>, settings: Settings, context: Context.Context<never>) {
    this.settings = settings
    this.context = context
    this.timer = cores[0]!.timer
    this.members = cores.map((core) => new Member(core, settings, () => this.hurry()))
  }

  run<R>(connect: Effect.Effect<Send, unknown, R | Scope.Scope>): Effect.Effect<never, never, R> {
    const session = Effect.timeout(connect, this.settings.timeout).pipe(
      Effect.flatMap((send) => Effect.onInterrupt(this.keepExchanging(send), () => this.leave(send))),
      Effect.scoped,
      Effect.catchCause((cause) => this.each((member) => this.failed(member, cause))),
      Effect.andThen(Effect.flatMap(this.pause(), Effect.sleep))
    )
    return this.each((member) => Effect.andThen(countFailures(member, 0), countUnreadable(member, 0))).pipe(
      Effect.andThen(Effect.forever(session)),
      Effect.ensuring(this.each((member) => this.stop(member)))
    )
  }

  /** Ends at the first failure, which is the cue for a new connection. */
  private keepExchanging(send: Send): Effect.Effect<void> {
    const round = Effect.flatMap(this.pause(), (pause) => {
      const nextAt = this.timer.now() + pause
      const untilNext = Effect.suspend(() =>
        this.failing.size > 0 ? Effect.void : Effect.timeoutOption(this.hurried.await, nextAt - this.timer.now())
      )
      this.hurried.closeUnsafe()
      return Effect.andThen(
        this.each((member) => this.exchange(member, send)),
        untilNext
      )
    })
    return Effect.asVoid(Effect.repeat(round, { while: () => this.failing.size === 0 }))
  }

  private exchange(member: Member, send: Send): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const reply = yield* Effect.raceFirst(send(member.keys, member.request()), giveUp(member, this.settings))
      const warnings = member.hear(reply)
      if (reply.unreadable) {
        yield* countUnreadable(member, 1)
        yield* Effect.logWarning(about(member, "its state in Redis was unreadable, and is being rebuilt"))
      }
      for (const warning of warnings) yield* Effect.logWarning(about(member, warning))
      if (this.failing.delete(member)) yield* Effect.logInfo(about(member, "Redis answers again"))
      this.checkStarted()
    }).pipe(Effect.catchCause((cause) => this.failed(member, cause)))
  }

  private failed(member: Member, cause: Cause.Cause<unknown>): Effect.Effect<void> {
    const isNews = !this.failing.has(member)
    this.failing.add(member)
    member.redisFailed()
    const message = about(member, "cannot reach Redis; going on with the local breaker and a local share of the limits")
    return countFailures(member, 1).pipe(
      Effect.andThen(isNews ? Effect.logWarning(message, Cause.squash(cause)) : Effect.void),
      Effect.map(() => this.checkStarted())
    )
  }

  /** Hands the shares back and delivers a last order. If that fails, the leases lapse. */
  private leave(send: Send): Effect.Effect<void> {
    const limit = Math.min(this.settings.timeout, LONGEST_FAREWELL)
    return this.each((member) => Effect.ignore(Effect.timeout(send(member.keys, member.request(true)), limit)))
  }

  private stop(member: Member): Effect.Effect<void> {
    const { connected, hasUnsentOrder } = member.state
    member.goAlone()
    const message = about(
      member,
      "stopping with an order that has not reached Redis; give it again on another instance"
    )
    return hasUnsentOrder && !connected ? Effect.logWarning(message) : Effect.void
  }

  /** Asks for an exchange ahead of time. At most once an interval, so that the number of commands never follows the number of calls. */
  private hurry(): void {
    const now = this.timer.now()
    if (this.hurried.isOpen() || now - this.hurriedAt < this.settings.interval) return
    this.hurriedAt = now
    // Unlike `openUnsafe`, this does not run the exchange on the stack of a caller who is in the middle of a gate.
    Effect.runForkWith(this.context)(this.hurried.open)
  }

  private checkStarted(): void {
    if (this.members.every((member) => member.isProvidedFor || this.failing.has(member))) this.started.openUnsafe()
  }

  /** A little under the interval, by chance, so that instances do not keep in step. */
  private pause(): Effect.Effect<number> {
    return Effect.map(Random.next, (chance) => this.settings.interval * (1 - chance / 10))
  }

  private each(act: (member: Member) => Effect.Effect<void>): Effect.Effect<void> {
    return Effect.forEach(this.members, act, { concurrency: "unbounded", discard: true })
  }
}
