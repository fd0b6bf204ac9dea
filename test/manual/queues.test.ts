// Runs the consumer of docs/composing.md, as it is written there, against BullMQ on a real Redis.
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { createNodeRedisClient, Queue } from "bullmq"
import { Effect, Exit, Fiber, Latch, Layer, Schedule, Scope } from "effect"
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { createClient } from "redis"
import { freePort, hasRedisServer, RedisServer } from "../../examples/fleet/RedisServer.ts"
import { start } from "../support.ts"

const hasRedis = hasRedisServer()
if (!hasRedis && process.env.CI) throw new Error("redis-server is not installed, and CI may not skip its tests")

const root = join(import.meta.dirname, "../..")
const scratch = join(root, "reports", `queues-${process.pid}`)
let server: RedisServer
let manual: {
  consumer: (connection: unknown, store: unknown) => Layer.Layer<never, never, "Index">
  Index: { layer: Layer.Layer<"Index"> }
  Invalid: new () => Error
}

const connection = Effect.acquireRelease(
  Effect.promise(() => createClient({ url: server.url }).connect()),
  (client) => Effect.sync(() => client.isOpen && client.destroy())
).pipe(Effect.map(createNodeRedisClient))

const setUp = Effect.fnUntraced(function* (
  messages: Array<string>,
  store: (data: string) => Effect.Effect<unknown, unknown>
) {
  const queue = new Queue("documents", { connection: yield* connection })
  yield* Effect.addFinalizer(() => Effect.promise(() => queue.obliterate({ force: true }).then(() => queue.close())))
  yield* Effect.promise(() => queue.addBulk(messages.map((data) => ({ name: "store", data }))))
  const layer = Layer.provide(manual.consumer(yield* connection, store), manual.Index.layer)
  const scope = yield* Scope.fork(yield* Effect.scope)
  yield* Layer.buildWithScope(layer, scope)
  const counts = Effect.promise(() => queue.getJobCounts("active", "waiting", "completed", "failed"))
  const until = (state: string, count: number) =>
    Effect.repeat(counts, { until: (now) => now[state] === count, schedule: Schedule.spaced(10) })
  return { counts, queue, shutDown: Scope.close(scope, Exit.void), until }
})

const numbers = (count: number) => Array.from({ length: count }, (_, index) => String(index))

describe.skipIf(!hasRedis)("the manual's consumer", () => {
  beforeAll(async () => {
    server = await new RedisServer(await freePort()).start()
    mkdirSync(scratch, { recursive: true })
    const [, code] = /^```ts no-run\n(.*?)^```$/ms.exec(readFileSync(join(root, "docs/composing.md"), "utf8"))!
    writeFileSync(join(scratch, "consumer.ts"), code!)
    manual = await import(join(scratch, "consumer.ts"))
  })
  afterAll(async () => {
    rmSync(scratch, { recursive: true })
    await server.stop()
  })

  it.live("goes on past a slow message, and sets a bad one aside", () =>
    Effect.gen(function* () {
      const slow = Latch.makeUnsafe()
      const store = (data: string) =>
        data === "slow" ? slow.await : data === "bad" ? Effect.fail(new manual.Invalid()) : Effect.void
      const { until } = yield* setUp(["slow", "bad", ...numbers(50)], store)
      expect(yield* until("completed", 50)).toMatchObject({ active: 1, failed: 1 })
      yield* slow.open
      expect(yield* until("completed", 51)).toMatchObject({ active: 0, waiting: 0, failed: 1 })
    })
  )

  it.live("loses nothing in an outage", () =>
    Effect.gen(function* () {
      const stored: Array<string> = []
      let failures = 0
      const store = (data: string) =>
        Effect.suspend(() =>
          stored.length >= 5 && failures++ < 12 ? Effect.fail(new Error("down")) : Effect.succeed(stored.push(data))
        )
      const { until } = yield* setUp(numbers(30), store)
      expect(yield* until("completed", 30)).toMatchObject({ failed: 0 })
      expect(stored.sort()).toEqual(numbers(30).sort())
    })
  )

  it.live("at shutdown finishes what it can, and gives back the rest unharmed", () =>
    Effect.gen(function* () {
      const stopping = Latch.makeUnsafe()
      const work = { quick: stopping.await, stuck: Effect.never, down: Effect.fail(new Error("down")) }
      const messages = ["quick", "stuck", "down", "stuck", "quick", "quick"]
      const { counts, queue, shutDown, until } = yield* setUp(messages, (data) => work[data as keyof typeof work])
      yield* until("active", 4)
      const closing = yield* start(shutDown)
      yield* Effect.andThen(Effect.sleep(50), stopping.open)
      yield* Fiber.join(closing)
      expect(yield* counts).toMatchObject({ active: 0, completed: 1, waiting: 5, failed: 0 })
      expect((yield* Effect.promise(() => queue.getWaiting())).map((job) => job.attemptsMade)).toEqual([0, 0, 0, 0, 0])
    })
  )
})
