import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Schedule, Stream } from "effect"
import { Policy } from "../../../src/index.ts"
import { advance, after, idempotent, outcome, start, timed } from "../../support.ts"

class Feed extends Policy.Service<Feed>()("feed", {
  retry: { backoff: Schedule.spaced(10) },
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 1 },
  timeout: 100
}) {}

const test = (name: string, body: () => Generator<Effect.Effect<unknown, unknown, Feed>, void, never>) =>
  it.effect(name, () => Effect.provide(Effect.gen(body), Feed.layer))

const snapshot = Feed.use((feed) => feed.snapshot)
const every = (millis: number, ...values: Array<number>) =>
  Stream.flatMap(Stream.fromIterable(values), (value) => Stream.fromEffect(after(millis, Effect.succeed(value))))
const collect = <A, E>(stream: Stream.Stream<A, E>) => Stream.runCollect(stream.pipe(Feed.protectStream(idempotent)))

/** A stream that is each of `runs` in turn. */
const inTurn = (...runs: Array<Stream.Stream<number, string>>) => {
  const log: Array<string> = []
  let opened = 0
  const stream = Stream.suspend(() => {
    log.push("open")
    return Stream.ensuring(
      runs[opened++]!,
      Effect.sync(() => log.push("close"))
    )
  })
  return { stream, log }
}

test("holds the slot for the stream's life, which may be longer than the timeout", function* () {
  const reading = yield* start(collect(every(90, 1, 2, 3)))
  yield* advance(200)
  expect(yield* outcome(collect(Stream.make(1)))).toBe("BulkheadFull")
  yield* advance(70)
  expect(yield* Fiber.join(reading)).toEqual([1, 2, 3])
  expect(yield* snapshot).toMatchObject({ bulkhead: { running: 0 }, circuitBreaker: { calls: 1, failurePercent: 0 } })
})

test("frees the slot when the stream is empty, cut short or interrupted", function* () {
  expect(yield* collect(Stream.empty)).toEqual([])
  const endless = Feed.protectStream(Stream.forever(Stream.make(1)), idempotent)
  expect(yield* Stream.runCollect(Stream.take(endless, 2))).toEqual([1, 1])
  for (const millis of [10, 60]) {
    const reading = yield* start(collect(every(50, 1, 2, 3)))
    yield* advance(millis)
    yield* Fiber.interrupt(reading)
  }
  expect(yield* snapshot).toMatchObject({ inFlight: 0, bulkhead: { running: 0 }, totals: { attempts: 4 } })
})

test("frees the slot as soon as the stream ends, so the next one in a concat gets it", function* () {
  const one = Feed.protectStream(Stream.make(1), idempotent)
  expect(yield* Stream.runCollect(Stream.concat(one, one))).toEqual([1, 1])
})

test("retries a failure or a hang before the first element, closing each try", function* () {
  const { stream, log } = inTurn(Stream.fail("down"), Stream.never, Stream.make(1, 2))
  expect(yield* timed(collect(stream))).toMatchObject({ result: [1, 2], took: 120 })
  expect(log).toEqual(["open", "close", "open", "close", "open", "close"])
})

test("never retries after an element, and tells the breaker", function* () {
  const { stream, log } = inTurn(Stream.concat(Stream.make(1), Stream.fail("down")), Stream.make(1, 2))
  expect((yield* timed(collect(stream))).result).toBe("down")
  expect(log).toEqual(["open", "close"])
  expect(yield* snapshot).toMatchObject({ bulkhead: { running: 0 }, circuitBreaker: { calls: 1, failurePercent: 100 } })
})

test("bounds the wait between elements", function* () {
  const { exit, took } = yield* timed(Effect.flip(collect(Stream.concat(every(50, 1), Stream.never))))
  expect({ exit, took }).toMatchObject({ exit: { value: { _tag: "Timeout", phase: "read" } }, took: 150 })
  expect(yield* snapshot).toMatchObject({ bulkhead: { running: 0 }, totals: { timeouts: { read: 1 } } })
})

test("does not time a slow consumer, nor blame the source for its failure", function* () {
  const source = Feed.protectStream(every(1, 1, 2, 3), idempotent)
  expect((yield* timed(Stream.runForEach(source, () => Effect.sleep(1000)))).exit._tag).toBe("Success")
  expect((yield* timed(Stream.runForEach(source, () => Effect.fail("consumer")))).result).toBe("consumer")
  expect((yield* snapshot).circuitBreaker).toMatchObject({ calls: 2, failurePercent: 0 })
})

test("keeps a source's background fibers alive past the first element", function* () {
  const merged = Stream.buffer(Stream.merge(every(30, 1, 3), every(40, 2, 4)), { capacity: 4 })
  expect((yield* timed(collect(merged))).result).toEqual([1, 2, 3, 4])
})

test("leaves what the source acquires in the caller's scope open after the stream", function* () {
  let open = 0
  const resource = Effect.acquireRelease(
    Effect.sync(() => ++open),
    () => Effect.sync(() => open--)
  )
  const source = Stream.concat(Stream.fromEffect(resource), Stream.fromEffect(resource))
  const read = Effect.map(Stream.runCollect(Feed.protectStream(source, idempotent)), () => open)
  expect([yield* Effect.scoped(read), open]).toEqual([2, 0])
})

it.effect("is not stuck for life because its first element was slow", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("feed", { circuitBreaker: { slowCall: 100 }, bulkhead: { maxConcurrent: 1 } })
    yield* start(Stream.runDrain(policy.protectStream(Stream.concat(every(200, 1), Stream.never))))
    const refusedAt = (millis: number) => Effect.andThen(advance(millis), Effect.flip(policy.protect(Effect.void)))
    yield* refusedAt(150)
    yield* refusedAt(100)
    expect((yield* policy.snapshot).circuitBreaker.calls).toBe(2)
  })
)

it.effect("does not hold a stream from before an outage against the recovered circuit", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("feed", { circuitBreaker: {} })
    const breaks = Stream.concat(Stream.make(1), Stream.fromEffect(after(100, Effect.fail("down"))))
    yield* start(Stream.runDrain(policy.protectStream(breaks)))
    yield* Effect.andThen(policy.circuit.forceOpen, policy.circuit.reset)
    yield* advance(100)
    expect((yield* policy.snapshot).circuitBreaker.calls).toBe(0)
  })
)
