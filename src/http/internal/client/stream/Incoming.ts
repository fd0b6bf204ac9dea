import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { type HttpClientError, isHttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import {
  Alarm,
  judged,
  type Judgement,
  Patience,
  show,
  type StreamAttempt,
  withoutResults
} from "../../../../internal/kit.ts"
import { streamOf } from "../body.ts"
import { bodyError, transportError } from "../clientErrors.ts"
import { Bill } from "../cost.ts"
import type { Exchange } from "../Exchange.ts"
import type { Trip } from "../Trip.ts"
import { Backlog, type End } from "./Backlog.ts"
import { ErrorEvent } from "./ErrorEvent.ts"
import { isSeries, isServerSentEvents, type Progress, progressOf } from "./progress.ts"

/** A body of which this much has come counts as started, so that what is held back is bounded. */
const MOST_HELD = 64 * 1024

const BYTES_AHEAD = 4 * 1024 * 1024

/**
 * A longer body gives back its slot once it has waited this long for its reader, in milliseconds. The reader may be
 * waiting for other responses first, and those for the slot.
 */
const WAIT_FOR_READER = 1000

/**
 * A response's body while it is coming. One fiber reads it: as far as its start, and once it has been handed over, whenever
 * its backlog wants more. It keeps its connection until it ends, and its attempt's slot for as long as that is open.
 */
export class Incoming extends Alarm {
  readonly head: HttpClientResponse
  readonly exchange: Exchange
  readonly attempt: StreamAttempt
  readonly backlog = new Backlog(() => this.readOn())
  readonly filling: Fiber.Fiber<void, unknown>
  readonly trip: Trip
  private readonly context: Context.Context<never>
  private readonly progress: Progress
  private readonly bill: Bill | undefined
  private received = 0
  private readonly hasStarted = Latch.makeUnsafe()
  /** Open while the source is being waited for, and timed. */
  private readonly isWanted = Latch.makeUnsafe()
  /** Set when it is handed over. */
  private patience: Patience | undefined = undefined
  private stage: "coming" | "released" | "ending" = "coming"

  constructor(head: HttpClientResponse, exchange: Exchange, trip: Trip, attempt: StreamAttempt) {
    super()
    const { actualCost, maxBodySize } = exchange.options
    this.head = head
    this.exchange = exchange
    this.trip = trip
    this.attempt = attempt
    this.context = withoutResults(attempt.callersContext)
    this.progress = progressOf(head.headers["content-type"])
    this.bill = actualCost && new Bill(maxBodySize, (text) => actualCost(head, text))
    const fill = Stream.runForEachArray(streamOf(head), (chunks) => this.keep(chunks))
    this.filling = this.run(
      Effect.onExitPrimitive(fill, (exit) => {
        trip.isRead = Exit.isSuccess(exit)
        return trip.close(exit)
      })
    )
  }

  /** Ties the body to its attempt. Gives the wait until it has started or ended. */
  start(): Effect.Effect<void, unknown> {
    const { attempt, filling, hasStarted } = this
    const free = Effect.suspend(() => (this.stage === "released" ? Effect.void : Fiber.interrupt(filling)))
    // Adding a finalizer to an open scope takes one step, so no interruption can come between.
    Effect.runSync(Scope.addFinalizer(attempt.sourceScope, free))
    filling.addObserver(() => hasStarted.openUnsafe())
    return Effect.flatMap(hasStarted.await, () => filling.pollUnsafe() ?? Effect.void)
  }

  /** A stream of events can say 200, and then open with an error, or end with no event at all. */
  judgeStart(): Judgement {
    const { exchange, head, progress, trip } = this
    // A subscription may well have nothing to tell.
    const owesEvent = isServerSentEvents(head.headers["content-type"]) && exchange.request.method !== "GET"
    if (owesEvent && trip.isRead && !progress.hasStarted) return judged("failure")
    return exchange.judgeResponse(head, progress.firstEvent)
  }

  /** A body that is read ahead is held to the policy's deadline, unless it is a series of events. */
  handOver(readsAhead: boolean): void {
    const { attempt, backlog, head } = this
    const endsAt = readsAhead && !isSeries(head.headers["content-type"]) ? attempt.deadlineAt : Infinity
    this.patience = new Patience(attempt, { total: attempt.call.deadline, endsAt, excusesConsumer: true })
    if (readsAhead) backlog.ahead = BYTES_AHEAD
    this.filling.addObserver((exit) => this.ended(exit))
    this.readAhead()
  }

  /** Ends the call with `exit`, unless the body has ended. One that is cut short must not pass for a whole one. */
  close(exit: Exit.Exit<unknown, unknown>, why: string): Effect.Effect<void> {
    return Effect.suspend(() => (this.stage === "ending" ? Effect.void : this.finish(exit, this.fail(why))))
  }

  /** A reader that has had all that it asked for and then leaves, as an SDK does at its last event, was served well. */
  cancel(): void {
    if (this.filling.pollUnsafe() !== undefined) return
    this.run(this.close(this.backlog.isAwaited ? Exit.interrupt() : Exit.void, "was cancelled"))
  }

  fail(why: string): Effect.Effect<never, HttpClientError> {
    return Effect.fail(bodyError(this.head, new Error(`the body ${why}`)))
  }

  /** The source has been waited for too long, or else the reader. The body can then be read on without its slot. */
  ring(): void {
    if (this.isWanted.isOpen()) return this.ended(Exit.fail(this.patience!.expire()))
    if (!this.attempt.isOpen) return
    this.stage = "released"
    this.run(this.endCall(Exit.void)!)
  }

  /** Ends when more is wanted. */
  private keep(chunks: ReadonlyArray<Uint8Array>): Effect.Effect<void> {
    const { attempt, patience, progress } = this
    let isContent = false
    for (const chunk of chunks) {
      this.received += chunk.length
      this.bill?.add(chunk)
      isContent = progress.advancesWith(chunk) || isContent
    }
    patience?.end(attempt.timer.now(), isContent)
    this.stopWaiting()
    this.backlog.add(chunks)
    if (patience !== undefined) this.readAhead()
    else if (progress.hasStarted || this.received >= MOST_HELD) this.hasStarted.openUnsafe()
    else return Effect.void
    return this.isWanted.await
  }

  private readAhead(): void {
    const { attempt, backlog } = this
    if (backlog.hasRoom) this.readOn()
    else if (backlog.ahead > 0 && attempt.isOpen) attempt.timer.set(this, attempt.timer.now() + WAIT_FOR_READER)
  }

  private readOn(): void {
    const { attempt, isWanted, patience } = this
    if (isWanted.isOpen() || this.stage === "ending") return
    const now = attempt.timer.now()
    const allowed = patience!.begin(now)
    // Padding that never pauses would put an alarm off for ever.
    if (allowed <= 0) return this.ended(Exit.fail(patience!.expire()))
    attempt.timer.set(this, now + allowed)
    attempt.setWaiting(true)
    isWanted.openUnsafe()
  }

  private stopWaiting(): void {
    this.attempt.timer.clear(this)
    this.attempt.setWaiting(false)
    this.isWanted.closeUnsafe()
  }

  private ended(exit: Exit.Exit<void, unknown>): void {
    if (this.stage === "ending") return
    const result = Effect.catchCause(exit, (cause) => {
      // It made way for a retry, which then was refused.
      if (Cause.hasInterruptsOnly(cause)) return this.fail("was cut off")
      if (this.attempt.isOpen) this.attempt.judgeRead(exit, this.patience!)
      // The policy's own error, a `Timeout`, is one that no body may fail with.
      return Effect.failCause(
        Cause.map(cause, (error) => (isHttpClientError(error) ? error : transportError(this.head.request, error)))
      )
    })
    this.run(Effect.onExitPrimitive(result, (exit) => this.finish(exit, Effect.andThen(exit, Cause.done()))))
  }

  /** The one way out. The reader sees the end only once the slot is free. */
  private finish(exit: Exit.Exit<unknown, unknown>, end: End): Effect.Effect<void> {
    this.stage = "ending"
    this.stopWaiting()
    this.judgeLastEvent()
    return Effect.onExitPrimitive(this.endCall(exit) ?? Fiber.interrupt(this.filling), () => this.backlog.endWith(end))
  }

  /**
   * A stream that has started can only fail by an event, and then ends like any other. One that goes on after an error, as a
   * feed of logs does, was not broken. So only the last event is looked into.
   */
  private judgeLastEvent(): void {
    const { attempt, head, progress, trip } = this
    if (!attempt.isOpen || attempt.judgement.ending !== "success") return
    if (trip.isRead) progress.end()
    const error = progress.lastEvent && ErrorEvent.from(progress.lastEvent)
    if (error === undefined) return
    try {
      attempt.judgeRead(Exit.fail(bodyError(head, error)), { isOwnFault: false })
    } catch (defect) {
      // The reader has had the event, and must still see the end.
      this.run(Effect.logWarning(`The classify of a call to ${show(attempt.call.host.name)} threw:`, defect))
    }
  }

  private endCall(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    const { attempt, bill, trip } = this
    if (attempt.isOpen && bill && (trip.isRead || bill.hasLastEvent))
      attempt.actualCost = attempt.call.actualCostOf(bill)
    return attempt.endCall(exit)
  }

  private run<A, E>(effect: Effect.Effect<A, E>): Fiber.Fiber<A, E> {
    return Effect.runForkWith(this.context)(effect)
  }
}
