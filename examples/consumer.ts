// A queue's consumer with `wait: true`: through an outage it loses nothing and keeps its order.
import assert from "node:assert/strict"
import { Data, Effect, Queue, Stream } from "effect"
import type { Done } from "effect/Cause"
import { Policy } from "effect-resilience"

class Down extends Data.TaggedError("Down") {}
class Invalid extends Data.TaggedError("Invalid") {}

class Ledger extends Policy.Service<Ledger>()("ledger", {
  // The waits are short only so that the example is.
  retry: { maxAttempts: 1000, backoff: { base: "1 milli", max: "5 millis" } },
  circuitBreaker: { window: { calls: 20 }, openFor: "50 millis" },
  rateLimit: { limit: 100, per: "100 millis" },
  timeout: "5 seconds",
  expected: ["Invalid"]
}) {}

const BAD_MESSAGE = 150
const FAILURES_IN_OUTAGE = 25
const booked: Array<number> = []
const deadLetters: Array<number> = []
let failures = 0

const book = (message: number) =>
  Effect.suspend((): Effect.Effect<void, Down | Invalid> => {
    if (message === BAD_MESSAGE) return Effect.fail(new Invalid())
    if (booked.length < 50 || failures === FAILURES_IN_OUTAGE) return Effect.sync(() => void booked.push(message))
    failures++
    return Effect.fail(new Down())
  })

const handle = (message: number) =>
  book(message).pipe(
    Ledger.protect({ idempotent: true, wait: true }),
    Effect.catchTag("Invalid", () => Effect.sync(() => deadLetters.push(message)))
  )

const main = Effect.gen(function* () {
  const messages = Array.from({ length: 300 }, (_, index) => index)
  const queue = yield* Queue.unbounded<number, Done>()
  yield* Queue.offerAll(queue, messages)
  yield* Queue.end(queue)

  yield* Stream.runForEach(Stream.fromQueue(queue), handle)

  const { refusals, transitions } = (yield* (yield* Ledger).snapshot).totals
  assert.deepEqual(
    booked,
    messages.filter((message) => message !== BAD_MESSAGE)
  )
  assert.deepEqual(deadLetters, [BAD_MESSAGE])
  assert.ok(transitions.Open > 0)
  assert.equal(refusals.CircuitOpen + refusals.RateLimited, 0)
  console.log(`The circuit opened ${transitions.Open} times. ${booked.length} were booked in order, and one set aside.`)
})

await Effect.runPromise(Effect.provide(main, Ledger.layer))
