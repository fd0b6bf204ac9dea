import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Layer, Metric, Redacted, Scheduler, Schema } from "effect"
import { Deadline, Health, Settings } from "effect-resilience"
import { runInNewContext } from "node:vm"
import { WorkerBulkhead } from "effect-resilience/node"
import { environment, fakeFile } from "../../internal/settings/support.ts"
import { advance, idempotent, logsOf, outcome, start, status } from "../../support.ts"
import { count } from "../fixtures/workers/flags.mjs"
import module, { Locale, Rejected, tasks, Tenant } from "../fixtures/workers/module.mjs"
import { base, defectOf, makePool, newFlags, threadsOf } from "./workerSupport.ts"

describe.each([
  ["process", "for real"],
  ["thread", "for real"],
  ["process", "under layerInProcess"],
  ["thread", "under layerInProcess"]
] as const)("%s isolation, %s", (isolation, how) => {
  class Pool extends WorkerBulkhead.Service<Pool>()("pool", { ...base, isolation, retry: { backoff: { base: 0 } } }) {}
  const runOnce = (task: string, input: unknown) => Pool.run(task, input, { idempotent: false })
  const isReal = how === "for real"
  const layer = isReal ? Pool.layer : Pool.layerInProcess(module)

  it.layer(layer, { excludeTestServices: true })((it) => {
    it.effect("runs functions, promises and effects, through their schemas", () =>
      Effect.gen(function* () {
        expect(yield* runOnce("double", 21)).toBe(42)
        expect(yield* runOnce("later", new URL("http://localhost:7"))).toEqual(Duration.seconds(7))
        const error = yield* Effect.flip(runOnce("reject", newFlags()))
        expect(error).toBeInstanceOf(Rejected)
        expect(error.why).toBe("no")
      })
    )

    it.effect("makes a defect of each bug in a handler, and goes on serving from the same worker", () =>
      Effect.gen(function* () {
        const before = yield* runOnce("workerId", undefined)
        const messageOf = (how: string) => Effect.map(defectOf(runOnce("misbehave", how)), ({ message }) => message)
        expect(yield* defectOf(runOnce("misbehave", "throw"))).toMatchObject({
          name: "RangeError",
          stack: expect.stringContaining("module.mjs")
        })
        expect(yield* messageOf("rejectPromise")).toBe("rejected")
        expect(yield* messageOf("die")).toBe("died")
        expect(yield* messageOf("badOutput")).toContain('The output of task "misbehave" does not fit its schema')
        expect(yield* messageOf("badError")).toContain('The error of task "misbehave" does not fit its schema')
        expect((yield* defectOf(runOnce("leak", undefined))).message).toContain("could not be cloned")
        expect((yield* defectOf(runOnce("echo", () => {}))).message).toContain("could not be cloned")
        expect((yield* defectOf(runOnce("duration", Duration.zero))).message).toContain("Schema.toCodecJson")
        expect(yield* runOnce("workerId", undefined)).toBe(before)
      })
    )

    it.effect("refuses bad input and unknown tasks before they count as attempts", () =>
      Effect.gen(function* () {
        const { snapshot } = yield* Pool
        const before = (yield* snapshot).totals
        expect((yield* defectOf(runOnce("double", 0.5))).message).toContain('The input of task "double"')
        expect((yield* defectOf(runOnce("toString", 1))).message).toBe('"pool" has no task "toString"')
        expect((yield* snapshot).totals).toEqual(before)
      })
    )

    it.effect("retries only an idempotent call", () =>
      Effect.gen(function* () {
        const [once, thrice] = [newFlags(), newFlags()]
        yield* Effect.flip(Pool.run("reject", once, { idempotent: false }))
        yield* Effect.flip(Pool.run("reject", thrice, idempotent))
        expect([count(once), count(thrice)]).toEqual([1, 3])
      })
    )

    it.effect("moves buffers only when asked and only to a thread, and never repeats a call that asked", () =>
      Effect.gen(function* () {
        const data = Uint8Array.of(1, 2, 3)
        const left = isolation === "thread" ? 0 : 3
        const moving = { ...idempotent, transfer: [data.buffer] }
        expect([...(yield* runOnce("bytes", { data, flags: newFlags(), fail: false }))]).toEqual([3, 2, 1])
        expect([...data]).toEqual([1, 2, 3])
        expect(yield* runOnce("lastBytes", undefined)).toBe(left)

        const flags = newFlags()
        const call = Pool.run("bytes", { data, flags, fail: true }, moving)
        expect(yield* outcome(call)).toBe("Rejected")
        expect([data.length, count(flags)]).toEqual([left, 1])
        expect([yield* outcome(call), count(flags)]).toEqual(isolation === "thread" ? ["defect", 1] : ["Rejected", 2])
      })
    )

    it.effect("carries log annotations, the trace parent and the deadline, to that call alone", () =>
      Effect.gen(function* () {
        const span = yield* Effect.makeSpan("request")
        const seen = yield* runOnce("ambient", undefined).pipe(
          Effect.annotateLogs({ order: 7, user: { id: "u" } }),
          Effect.withParentSpan(span),
          Deadline.within("1 minute")
        )
        expect(seen.annotations).toEqual({ order: 7, user: { id: "u" } })
        expect(seen.parent).toEqual({ traceId: span.traceId, spanId: span.spanId })
        expect(seen.left).toBeGreaterThan(10_000)
        expect(seen.left).toBeLessThanOrEqual(60_000)
        expect(yield* runOnce("ambient", undefined)).toEqual({ annotations: {}, parent: undefined, left: Infinity })
      })
    )

    it.effect("carries the values that a task names", () =>
      Effect.gen(function* () {
        const call = Effect.provideService(runOnce("named", undefined), Tenant, new URL("http://acme.test"))
        expect(yield* call).toBe("acme.test en")
        expect(yield* Effect.provideService(call, Locale, "de")).toBe("acme.test de")
        expect((yield* defectOf(runOnce("named", undefined))).message).toContain("test/Tenant")
      })
    )

    it.effect("delivers values of any size as structuredClone would", () =>
      Effect.gen(function* () {
        const large = Uint8Array.from({ length: 300_001 }, (_, index) => index % 251)
        const value = [new Map([[1n, new Date(5)]]), Float64Array.of(0.5, NaN), "é😀".repeat(50_000), undefined]
        expect(yield* runOnce("echo", value)).toEqual(value)
        const echoed = yield* runOnce("echo", large)
        expect(Buffer.from(echoed.buffer).equals(large)).toBe(true)
      })
    )

    it.effect("leaves the application no `gc`, though it collects the buffers of large messages", () =>
      Effect.gen(function* () {
        const pool = yield* makePool()
        const before = runInNewContext("typeof gc")
        for (const bytes of yield* Effect.replicateEffect(pool.run("echo", new Uint8Array(2 ** 22).fill(7)), 5)) {
          expect((bytes as Uint8Array).at(-1)).toBe(7)
        }
        expect(runInNewContext("typeof gc")).toBe(before)
      })
    )

    it.effect("shares memory with a thread, and refuses to pass a copy of it to a process", () =>
      Effect.gen(function* () {
        const shared = new Int32Array(new SharedArrayBuffer(4))
        const call = runOnce("echo", shared)
        if (isolation === "process") return expect((yield* defectOf(call)).message).toContain("SharedArrayBuffer")
        Atomics.store(yield* call, 0, 7)
        expect(shared[0]).toBe(7)
      })
    )

    if (!isReal) return

    it.effect("is not upset by annotations that cannot be cloned, nor by a module's own messages", () =>
      Effect.gen(function* () {
        const annotations = { callback: () => {}, secret: Redacted.make("key"), nested: { symbol: Symbol(), kept: 1 } }
        const broken = { toJSON: () => JSON.parse("{") }
        const seen = yield* Effect.annotateLogs(runOnce("ambient", undefined), { ...annotations, broken })
        expect(seen.annotations).toEqual({ broken: null, callback: null, secret: "<redacted>", nested: { kept: 1 } })
        expect(yield* runOnce("misbehave", "post")).toBe(2)
      })
    )

    it.effect.runIf(isolation === "thread")("does not send a buffer that has been moved as an empty one", () =>
      Effect.gen(function* () {
        const buffer = new ArrayBuffer(3)
        const call = Pool.run("echo", buffer, { idempotent: false, transfer: [buffer] })
        expect((yield* call).byteLength).toBe(3)
        expect((yield* defectOf(call)).message).toContain("detached")
      })
    )

    it.effect("lets a worker's timers run under a steady flow of calls", () =>
      Effect.gen(function* () {
        const flags = newFlags()
        yield* runOnce("raiseLater", flags)
        for (let call = 0; call < 100_000 && count(flags) === 0; call++) yield* runOnce("double", 1)
        expect(count(flags)).toBe(1)
      })
    )
  })
})

describe("as a policy", () => {
  class Guarded extends WorkerBulkhead.Service<Guarded>()("guarded", {
    ...base,
    maxThreads: 2,
    timeout: "1 second",
    circuitBreaker: { window: { calls: 2 } }
  }) {}
  const inProcess = Effect.provide(Guarded.layerInProcess(module))

  it.effect("queues twice maxThreads, refuses the rest, times out and opens its circuit, all on the test clock", () =>
    Effect.gen(function* () {
      const flags = newFlags()
      const calls = yield* Effect.forEach(Array.from({ length: 7 }), () => start(Guarded.run("polite", flags)))
      expect(calls.map(status)).toEqual([...Array(6).fill("running"), "BulkheadFull"])
      yield* advance(1000)
      expect(calls.slice(0, 2).map(status)).toEqual(["Timeout", "Timeout"])
      expect(yield* outcome(Guarded.run("double", 1))).toBe("CircuitOpen")
      yield* Fiber.interruptAll(calls)
      expect(count(flags, 1)).toBe(count(flags))
    }).pipe(inProcess)
  )

  it.effect("lets the default queue follow a resize, and keeps one that was set", () =>
    Effect.gen(function* () {
      const pool = yield* Guarded
      yield* pool.reconfigure({ bulkhead: { maxConcurrent: 5 } })
      expect((yield* pool.snapshot).bulkhead).toMatchObject({ limit: 5, maxQueue: 10 })
      yield* pool.reconfigure({ bulkhead: { maxQueue: 1 } })
      yield* pool.reconfigure({ bulkhead: { maxConcurrent: 3 } })
      expect((yield* pool.snapshot).bulkhead).toMatchObject({ limit: 3, maxQueue: 1 })
      expect(yield* outcome(pool.reconfigure({ bulkhead: { maxConcurrent: 0 } }))).toBe("InvalidOptions")
      expect((yield* Effect.flip(pool.reconfigure({ bulkhead: { maxConcurrent: 1025 } }))).message).toContain(
        "bulkhead.maxConcurrent: expected a whole number from 1 to 1024, got 1025"
      )
      expect((yield* pool.snapshot).bulkhead.limit).toBe(3)
    }).pipe(inProcess)
  )

  it.effect("keeps both of two changes that are made at once", () =>
    Effect.gen(function* () {
      const pool = yield* Guarded
      for (let ops = 3; ops < 30; ops++) {
        const changes = [{ maxConcurrent: ops }, { maxQueue: ops }].map((bulkhead) => pool.reconfigure({ bulkhead }))
        yield* Effect.provideService(Effect.all(changes, { concurrency: 2 }), Scheduler.MaxOpsBeforeYield, ops)
        expect((yield* pool.snapshot).bulkhead).toMatchObject({ limit: ops, maxQueue: ops })
      }
    }).pipe(inProcess)
  )

  it.effect("is sized by a settings file, live, and by the environment", () =>
    Effect.gen(function* () {
      const sized = (size: number) => `resilience: { guarded: { bulkhead: { maxConcurrent: ${size} } } }`
      const bulkhead = Guarded.use((pool) => Effect.map(pool.snapshot, ({ bulkhead }) => bulkhead))
      const file = fakeFile(sized(3))
      const settings = Settings.layer([Guarded], { file: "settings.yaml", watch: true })
      yield* Effect.gen(function* () {
        expect(yield* bulkhead).toMatchObject({ limit: 3, maxQueue: 6 })
        file.text = sized(4)
        yield* advance(1000)
        expect(yield* bulkhead).toMatchObject({ limit: 4, maxQueue: 8 })
      }).pipe(Effect.provide(Layer.provide(settings, [file.layer, environment({})])), logsOf)

      const variables = environment({ RESILIENCE_GUARDED_BULKHEAD_MAX_CONCURRENT: "5" })
      expect(yield* Effect.provide(bulkhead, Layer.provide(Guarded.layerConfig, variables))).toMatchObject({ limit: 5 })
    })
  )

  it.effect("shows in health", () =>
    Effect.gen(function* () {
      const health = yield* Health.make({ policies: [Guarded] })
      yield* (yield* Guarded).circuit.forceOpen
      expect(yield* health.report).toMatchObject({
        status: "degraded",
        findings: [{ name: "guarded", reason: "circuitOpen" }],
        policies: [{ name: "guarded", threads: { busy: 0 } }]
      })
    }).pipe(inProcess)
  )

  it.effect("has a policy's metrics", () =>
    Effect.gen(function* () {
      yield* start(Guarded.run("polite", newFlags()))
      const series = (yield* Metric.snapshot).find(
        ({ attributes, id }) => id === "resilience_calls_in_flight" && attributes?.policy === "guarded"
      )
      expect(series?.state).toEqual({ value: 1 })
    }).pipe(inProcess)
  )

  it.effect("starts no worker for forty idle pools", () =>
    Effect.gen(function* () {
      const pools = yield* Effect.forEach(Array.from({ length: 40 }), () => makePool({ maxThreads: 4 }))
      expect(pools.flatMap((pool) => Object.values(threadsOf(pool)))).toEqual(Array(160).fill(0))
    })
  )

  it.effect.each<[object, string]>([
    [{ maxThreads: 0 }, "maxThreads: expected a whole number from 1 to 1024, got 0"],
    [{ minThreads: 2 }, "minThreads: expected at most maxThreads, got 2"],
    [{ maxTreads: 2 }, "maxTreads: unknown option"],
    [{ bulkhead: { maxConcurrent: 2 } }, "bulkhead: unknown option"],
    [{ module: "./worker.js" }, "module: expected a file URL"],
    [{ isolation: "fork" }, 'isolation: expected "process" or "thread"'],
    [{ grace: "soon" }, "grace: expected a finite duration"],
    [{ retry: { maxAttempts: 0 } }, "retry.maxAttempts: expected a whole number"],
    [{ tasks: {} }, "tasks: expected an object with at least one task"],
    [{ tasks: { a: { input: Schema.Int } } }, "tasks.a.output: missing; expected a Schema"],
    [{ tasks: { a: { ...tasks.double, context: [Tenant] } } }, "tasks.a.context: expected a list of { key, schema }"]
  ])("names the cause of bad options: %j", ([options, message]) =>
    Effect.gen(function* () {
      const defect = yield* defectOf(makePool(options))
      expect(defect).toHaveProperty("_tag", "InvalidOptions")
      expect(defect.message).toContain(message)
    })
  )
})
