import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { type HttpClientError, isHttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { judged, type Judgement, type OpenEndedAttempt } from "../../../../internal/kit.ts"
import { bodyError, transportError } from "../clientErrors.ts"
import { Bill } from "../cost.ts"
import type { Exchange } from "../Exchange.ts"
import type { Trip } from "../Trip.ts"
import { Patience } from "./Patience.ts"
import { isSeries, isServerSentEvents, type Progress, progressOf } from "./progress.ts"

export type Chunks<E = HttpClientError> = Pull.Pull<Arr.NonEmptyReadonlyArray<Uint8Array>, E>

/** A body of which this much has come counts as started, so that what is held back is bounded. */
const MOST_HELD = 64 * 1024

/** How long a response is held back for its start, in milliseconds, if its caller may need the head first. */
const BRIEF_WAIT = 250

/** A response's body while it is coming. It keeps its attempt's slot and its connection until it is closed. */
export class Incoming {
  readonly head: HttpClientResponse
  readonly exchange: Exchange
  private readonly trip: Trip
  readonly attempt: OpenEndedAttempt
  private readonly progress: Progress
  private readonly patience: Patience
  private readonly bill: Bill | undefined
  private readonly scope = Scope.makeUnsafe()
  private source: Chunks = Cause.done()
  private readonly held: Array<Uint8Array> = []
  private heldBytes = 0
  /** A read for the start, which may still be going on when the response is handed over. */
  private starting: Fiber.Fiber<void, unknown> | undefined = undefined
  private stage: "starting" | "handedOver" | "released" | "closed" = "starting"

  constructor(head: HttpClientResponse, exchange: Exchange, trip: Trip, attempt: OpenEndedAttempt) {
    const { actualCost, maxBodySize } = exchange.options
    this.head = head
    this.exchange = exchange
    this.trip = trip
    this.attempt = attempt
    this.progress = progressOf(head.headers["content-type"])
    this.patience = new Patience(attempt)
    this.bill = actualCost && new Bill(maxBodySize, (text) => actualCost(head, text))
    // Adding a finalizer to an open scope takes one step, so no interruption can come between.
    Effect.runSync(
      Scope.addFinalizerExit(attempt.sourceScope, (exit) => (this.stage === "released" ? Effect.void : this.free(exit)))
    )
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
        const handOver = Effect.map(Effect.sleep(BRIEF_WAIT), () => void (this.stage = "handedOver"))
        return Effect.raceFirst(Fiber.join(fiber), handOver)
      })
    })
  }

  /** A stream of events can say 200, and then open with an error, or end with no event at all. */
  judgeStart(): Judgement {
    const { exchange, head, progress, trip } = this
    // A subscription may well have nothing to tell.
    const owesEvent = isServerSentEvents(head.headers["content-type"]) && exchange.request.method !== "GET"
    if (owesEvent && trip.isRead && !progress.hasStarted) return judged("failure")
    return exchange.judgeResponse(head, progress.firstEvent)
  }

  /** Holds the rest of the body to the policy's deadline, unless it is a series of events. */
  keepDeadline(): void {
    if (!isSeries(this.head.headers["content-type"])) this.patience.keepDeadline()
  }

  /** For the caller, once the response has been handed over. */
  readonly next: Chunks = Effect.matchCauseEffect(
    Effect.suspend(() => this.take()),
    {
      onSuccess: (chunks) => {
        if (this.bill?.isCompleteWith(chunks)) this.charge()
        return Effect.succeed(chunks)
      },
      onFailure: (cause) => this.ended(cause)
    }
  )

  /** Ends the call, as a success, and gives back its slot. The body can still be read, and must still be closed. */
  release(): Effect.Effect<void> {
    if (!this.attempt.isOpen) return Effect.void
    this.stage = "released"
    return this.attempt.endCall(Exit.void)!
  }

  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    return this.stage === "released" ? this.free(exit) : this.attempt.endCall(exit)
  }

  private take(): Chunks<unknown> {
    const { starting } = this
    const held = this.held.splice(0)
    if (Arr.isArrayNonEmpty(held)) return Effect.succeed(held)
    if (this.trip.isRead) return Cause.done()
    // It made way for a retry, which then was refused.
    if (this.stage === "closed") return Effect.fail(bodyError(this.head, new Error("the body was cut off")))
    if (starting === undefined) return this.patience.timed(this.read)
    return Effect.flatMap(this.patience.timed(Fiber.join(starting)), () => {
      this.starting = undefined
      return this.take()
    })
  }

  private readonly read: Chunks = Effect.suspend(() =>
    Effect.onExitPrimitive(this.source, (exit): undefined => {
      if (exit._tag === "Failure") this.trip.isRead = this.stage !== "closed" && Pull.isDoneCause(exit.cause)
      else for (const chunk of exit.value) if (this.progress.advancesWith(chunk)) this.patience.renew()
    })
  )

  private readonly hold: Effect.Effect<void, unknown> = Pull.matchEffect(this.read, {
    onSuccess: (chunks) => {
      this.held.push(...chunks)
      for (const chunk of chunks) this.heldBytes += chunk.length
      const goesOn = this.stage === "starting" && !this.progress.hasStarted && this.heldBytes < MOST_HELD
      return goesOn ? this.hold : Effect.void
    },
    onDone: () => Effect.void,
    onFailure: Effect.failCause
  })

  private ended(cause: Cause.Cause<unknown>): Chunks {
    if (Pull.isDoneCause(cause)) {
      this.charge()
      return Cause.done()
    }
    const { attempt, head, patience } = this
    if (attempt.isOpen && !Cause.hasInterruptsOnly(cause)) attempt.judgeRead(Exit.failCause(cause), patience)
    // The policy's own error, a `Timeout`, is one that no body may fail with.
    return Effect.failCause(
      Cause.map(cause, (error) => (isHttpClientError(error) ? error : transportError(head.request, error)))
    )
  }

  private charge(): void {
    const { attempt, bill } = this
    if (bill !== undefined && attempt.isOpen) attempt.actualCost ??= attempt.call.actualCostOf(bill)
  }

  private free(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    this.stage = "closed"
    return Effect.onExitPrimitive(Scope.close(this.scope, exit), () => this.trip.close(exit))
  }
}
