import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { enclosingOf, limited, timeout } from "../../../../internal/kit.ts"
import type { Exchange } from "../Exchange.ts"
import type { Trip } from "../Trip.ts"
import { type Progress, progressOf } from "./progress.ts"

export type Chunks<E = unknown> = Pull.Pull<Arr.NonEmptyReadonlyArray<Uint8Array>, E>

/** A body of which this much has come counts as started, so that what is held back is bounded. */
const MOST_HELD = 64 * 1024

/** How long a response is held back for its start, in milliseconds, if its caller may need the head first. */
const BRIEF_WAIT = 250

/** A response's body while it is coming. Only the time spent waiting for it counts against its limits. */
export class Incoming {
  readonly head: HttpClientResponse
  readonly progress: Progress
  readonly scope = Scope.makeUnsafe()
  hasEnded = false
  /** The policy has let go of it, and no longer times its reads or closes it. */
  isReleased = false
  /** The milliseconds of waiting that are left for the whole body. */
  totalLeft = Infinity
  private readonly exchange: Exchange
  private readonly trip: Trip
  /** And for its next content. */
  private silenceLeft: number
  private source: Chunks = Cause.done()
  private readonly held: Array<Uint8Array> = []
  private heldBytes = 0
  private isHandedOver = false
  /** A read that was going on when the response was handed over. */
  private starting: Fiber.Fiber<void, unknown> | undefined = undefined

  constructor(head: HttpClientResponse, exchange: Exchange, trip: Trip) {
    this.head = head
    this.progress = progressOf(head.headers["content-type"])
    this.exchange = exchange
    this.trip = trip
    this.silenceLeft = exchange.timeLimit
  }

  /** Reads until the body has started or ended, and holds what it reads for `next`. */
  start(): Effect.Effect<void, unknown> {
    return Effect.flatMap(Channel.toPullScoped(Stream.toChannel(this.head.stream), this.scope), (source) => {
      this.source = source
      // A GET may be a subscription, and an upload a dialogue. Either can stay silent until its caller has the head.
      const { call, request, timeLimit } = this.exchange
      if (request.method !== "GET" && !call.runsOnce && timeLimit !== Infinity) return this.hold
      return Effect.flatMap(Effect.forkIn(this.hold, this.scope), (fiber) => {
        this.starting = fiber
        const handOver = Effect.map(Effect.sleep(BRIEF_WAIT), () => void (this.isHandedOver = true))
        return Effect.raceFirst(Fiber.join(fiber), handOver)
      })
    })
  }

  readonly next: Chunks = Effect.suspend(() => {
    const { starting } = this
    const held = this.held.splice(0)
    if (Arr.isArrayNonEmpty(held)) return Effect.succeed(held)
    if (starting === undefined) return this.hasEnded ? Cause.done() : this.timed(this.read)
    return Effect.flatMap(this.timed(Fiber.join(starting)), () => {
      this.starting = undefined
      return this.next
    })
  })

  private readonly read: Chunks = Effect.suspend(() =>
    Effect.onExitPrimitive(this.source, (exit): undefined => {
      if (exit._tag === "Failure") {
        if (Pull.isDoneCause(exit.cause)) this.hasEnded = this.trip.isRead = true
        return
      }
      for (const chunk of exit.value) if (this.progress.advancesWith(chunk)) this.hasAdvanced = true
    })
  )

  private hasAdvanced = false

  private readonly hold: Effect.Effect<void, unknown> = Pull.matchEffect(this.read, {
    onSuccess: (chunks) => {
      this.held.push(...chunks)
      for (const chunk of chunks) this.heldBytes += chunk.length
      return this.progress.hasStarted || this.isHandedOver || this.heldBytes >= MOST_HELD ? Effect.void : this.hold
    },
    onDone: () => Effect.void,
    onFailure: Effect.failCause
  })

  private timed<A>(wait: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> {
    const { name, policy, timeLimit, timer } = this.exchange
    if (timeLimit === Infinity) return wait
    if (this.hasAdvanced) this.silenceLeft = timeLimit
    this.hasAdvanced = false
    const began = timer.now()
    const counted = Effect.tap(wait, () =>
      Effect.sync(() => {
        const waited = timer.now() - began
        this.silenceLeft -= waited
        this.totalLeft -= waited
      })
    )
    const duration = Math.min(this.silenceLeft, this.totalLeft)
    // The policy gives each read the whole of its limit.
    if (duration >= timeLimit && !this.isReleased) return counted
    const isSilence = duration === this.silenceLeft
    const onExpiry = () => (isSilence ? timeout(name, "read", timeLimit) : timeout(name, "deadline", policy.deadline))
    if (duration <= 0) return Effect.fail(onExpiry())
    const { abandonAfter } = policy.timeout
    return Effect.withFiber((fiber) =>
      limited(counted, fiber, {
        kind: "timeout",
        duration,
        timer,
        enclosing: enclosingOf(fiber),
        abandonAfter,
        onExpiry
      })
    )
  }
}
