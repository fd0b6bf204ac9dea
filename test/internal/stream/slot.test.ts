// Whenever a reader is interrupted, its slot is given back once, and only after its source has closed.
import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Scheduler, Stream } from "effect"
import { KeyedPolicy, Policy } from "../../../src/index.ts"
import { advance, after, idempotent, start, status } from "../../support.ts"

const bulkhead = { maxConcurrent: 1, maxQueue: 1, maxWait: 60_000 }
const turns = (count: number) => Effect.replicateEffect(Effect.yieldNow, count)

const single = (options: Policy.Options) =>
  Effect.map(Policy.make("db", { bulkhead, ...options }), (policy) => ({
    protect: policy.protect(idempotent),
    protectStream: policy.protectStream(idempotent)
  }))

const keyed = Effect.map(KeyedPolicy.make("db", { bulkhead }), (policy) => ({
  protect: policy.protect("key"),
  protectStream: policy.protectStream("key")
}))

it.effect.each([
  ["a bulkhead", single({})],
  ["a timeout", single({ timeout: 60_000 })],
  ["a retry", single({ retry: {} })],
  ["a key", keyed]
] as const)("with %s, the next call never starts beside an open source", ([, make]) =>
  Effect.gen(function* () {
    const { protect, protectStream } = yield* make
    for (let stepsPerTurn = 3; stepsPerTurn < 9; stepsPerTurn++) {
      for (let turnsBeforeInterrupt = 0; turnsBeforeInterrupt < 15; turnsBeforeInterrupt++) {
        const [opened, firstRow] = [yield* Deferred.make<void>(), yield* Deferred.make<number>()]
        let cursor = "open"
        const close = Effect.sync(() => (cursor = "closed"))
        const open = Effect.acquireRelease(Deferred.succeed(opened, undefined), () => after(5, close))
        const rows = Stream.concat(Stream.fromEffect(Deferred.await(firstRow)), Stream.never)
        const read = Stream.runDrain(protectStream(Stream.unwrap(Effect.as(open, rows))))
        const reader = yield* start(Effect.provideService(read, Scheduler.MaxOpsBeforeYield, stepsPerTurn))
        yield* Deferred.await(opened)
        const next = yield* start(protect(Effect.sync(() => cursor)))
        yield* turns(20)

        yield* Deferred.succeed(firstRow, 1)
        yield* turns(turnsBeforeInterrupt)
        reader.interruptUnsafe()
        for (let round = 0; round < 50 && [reader, next].some((fiber) => status(fiber) === "running"); round++) {
          yield* turns(10)
          yield* advance(5)
        }
        const when = `${stepsPerTurn} steps a turn, interrupted after ${turnsBeforeInterrupt} turns`
        expect([status(reader), status(next)], when).toEqual(["interrupted", "closed"])
      }
    }
  })
)
