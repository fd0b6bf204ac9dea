import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { Settings } from "effect-resilience"
import { WorkerBulkhead } from "effect-resilience/node"
import { base, begin, letGo, newFlags, threadsOf, until, untilThreads } from "../../node/workers/workerSupport.ts"
import { advance, logsOf } from "../../support.ts"
import { environment, fakeFile, refusal } from "./support.ts"

class Pool extends WorkerBulkhead.Service<Pool>()("pool", base) {}

const sized = (workers: number) => `resilience: { pool: { bulkhead: { max-concurrent: ${workers} } } }`
const layerFor = (file: ReturnType<typeof fakeFile>) =>
  Layer.provide(Settings.layer([Pool], { file: "settings.yaml", watch: { every: 10 } }), [file.layer, environment({})])

it.live("a file sizes a pool of real workers, and shrinks it without stopping a task", () => {
  const file = fakeFile(sized(2))
  return Effect.gen(function* () {
    const pool = yield* Pool
    const flags = newFlags()
    const calls = [yield* begin(pool, "hold", flags), yield* begin(pool, "hold", flags)]
    file.text = sized(1)
    yield* until(() => Effect.runSync(pool.snapshot).bulkhead.limit === 1)
    expect(threadsOf(pool).busy).toBe(2)
    letGo(flags)
    yield* Fiber.joinAll(calls)
    yield* untilThreads(pool, { idle: 1 })
  }).pipe(Effect.provide(layerFor(file)), logsOf)
})

it.live("neither a file nor a variable can size a pool past its cap", () =>
  Effect.gen(function* () {
    const tooMany = "expected a whole number from 1 to 1024, got 1025"
    expect(yield* refusal(layerFor(fakeFile(sized(1025))))).toEqual([
      `resilience.pool.bulkhead.maxConcurrent: ${tooMany}`
    ])

    const variables = environment({ RESILIENCE_POOL_BULKHEAD_MAX_CONCURRENT: "1025" })
    const error = yield* Effect.flip(Layer.build(Layer.provide(Pool.layerConfig, variables)))
    expect(error.message).toContain(tooMany)
  })
)

it.effect("a reload that is past the cap is refused, and the size stays", () => {
  const file = fakeFile(sized(1024))
  return Effect.gen(function* () {
    file.text = sized(1025)
    yield* advance(100)
    expect((yield* (yield* Pool).snapshot).bulkhead.limit).toBe(1024)
  }).pipe(
    Effect.provide(layerFor(file)),
    logsOf,
    Effect.map((lines) => expect(lines.join()).toContain("got 1025"))
  )
})

it.live("a file cannot give a pool a section that its code lacks", () =>
  Effect.gen(function* () {
    expect(
      yield* logsOf(Layer.build(layerFor(fakeFile("resilience: { pool: { timeout: 1s, bulkhead: { maxWait: 5s } } }"))))
    ).toEqual([expect.stringMatching(/"resilience.pool.timeout" is ignored: the code does not declare this section/)])
  })
)
