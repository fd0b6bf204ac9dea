import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Scheduler, Scope } from "effect"
import type { ChildProcess } from "node:child_process"
import { channel } from "node:diagnostics_channel"
import { readFileSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import type { Worker } from "node:worker_threads"
import { Health } from "../../../src/index.ts"
import { advance, idempotent, logsOf, outcome, start, status } from "../../support.ts"
import { block, count, raise } from "../fixtures/workers/flags.mjs"
import { tasks } from "../fixtures/workers/module.mjs"
import {
  begin,
  fixture,
  ISOLATIONS,
  isRunning,
  launch,
  letGo,
  makePool as makeAnyPool,
  newFlags,
  tempFile,
  threadsOf,
  until,
  untilThreads
} from "./workerSupport.ts"

const none = { starting: 0, idle: 0, busy: 0, stopping: 0 }
const RETIRED = 'Warn: A worker of "pool" is retired, for a fault that earlier work left behind'

describe.each(ISOLATIONS)("%s isolation", (isolation) => {
  const makePool = (options: object = {}) => makeAnyPool({ isolation, ...options })

  describe("stopping a call", () => {
    it.effect("times out endless loops within 100 ms, while another pool and an HTTP route answer, and recovers", () =>
      Effect.gen(function* () {
        const stuck = yield* makePool({ maxThreads: 2, timeout: "1 second" })
        const other = yield* makePool()
        const server = createServer((_, response) => response.end("ok")).listen(0, "127.0.0.1")
        yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))

        const loops = [yield* begin(stuck, "spin"), yield* begin(stuck, "spinAsync")]
        const response = yield* Effect.promise(() =>
          fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}`)
        )
        expect([response.status, yield* other.run("double", 2)]).toEqual([200, 4])
        yield* advance(999)
        expect(loops.map(status)).toEqual(["running", "running"])
        yield* advance(100)
        expect(loops.map(status)).toEqual(["Timeout", "Timeout"])
        yield* untilThreads(stuck, { idle: 2 })
        expect(yield* stuck.run("double", 3)).toBe(6)
      })
    )

    it.live("ends a loop that compiles scripts", () =>
      Effect.gen(function* () {
        const pool = yield* makePool()
        yield* Fiber.interrupt(yield* begin(pool, "spinCompiling"))
        yield* untilThreads(pool, { idle: 1 })
      })
    )

    it.live("keeps the worker of a task that answers the interruption, and reports a finalizer's defect", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ grace: "1 minute" })
        const before = yield* pool.run("workerId", undefined)
        const flags = newFlags()
        yield* Fiber.interrupt(yield* begin(pool, "polite", flags))
        expect(count(flags, 1)).toBe(1)
        const dying = yield* begin(pool, "dieInFinalizer")
        yield* Fiber.interrupt(dying)
        expect(status(dying)).toBe("defect")
        expect(yield* pool.run("workerId", undefined)).toBe(before)
      })
    )

    it.live.each([
      ["abortable", true],
      ["deaf", false]
    ] as const)("keeps the worker only if the task's promise has stopped too: %s", ([task, isKept]) =>
      Effect.gen(function* () {
        const pool = yield* makePool({ grace: "1 minute" })
        const before = yield* pool.run("workerId", undefined)
        yield* Fiber.interrupt(yield* begin(pool, task))
        expect((yield* pool.run("workerId", undefined)) === before).toBe(isKept)
      })
    )

    it.live("spares a worker that answered in time while our own event loop was stalled", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ grace: 10 })
        const before = yield* pool.run("workerId", undefined)
        const flags = newFlags()
        const call = yield* begin(pool, "raiseAfterAnswer", flags)
        yield* Effect.promise(() => new Promise(setImmediate))
        call.interruptUnsafe()
        while (count(flags, 1) === 0) block(1)
        block(30)
        expect(yield* pool.run("workerId", undefined)).toBe(before)
      })
    )

    it.live.runIf(isolation === "thread")(
      "lets the caller go from a native call, but keeps the slot until the thread is gone",
      () =>
        Effect.gen(function* () {
          const pool = yield* makePool({ timeout: "1 minute", maxQueue: 0 })
          const file = yield* tempFile("")
          const call = yield* start(pool.run("native", file))
          yield* until(() => readFileSync(file, "utf8") === "blocked")
          yield* Fiber.interrupt(call)
          yield* untilThreads(pool, { stopping: 1 })
          expect(yield* pool.snapshot).toMatchObject({
            lingering: 1,
            bulkhead: { running: 1 },
            threads: { stopping: 1 }
          })
          expect(yield* outcome(pool.run("double", 1))).toBe("BulkheadFull")
          writeFileSync(file, "")
          yield* untilThreads(pool, { idle: 1 })
          expect(yield* pool.run("double", 1)).toBe(2)
        })
    )
  })

  describe("a lost worker", () => {
    it.live("fails only its own call, with the reason", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ maxThreads: 2, memoryLimitMb: 64 })
        const flags = newFlags()
        const bystander = yield* begin(pool, "hold", flags)
        const failures = yield* Effect.forEach(["exit", "crash", "rejectUnheard", "hoard"], (how) =>
          Effect.flip(pool.run("misbehave", how))
        )
        expect(failures).toMatchObject([
          { _tag: "WorkerFailed", reason: "exit", message: 'A worker of "pool" exited: exit code 3' },
          { _tag: "WorkerFailed", reason: "crash", message: 'A worker of "pool" crashed: uncaught' },
          { reason: "crash", message: 'A worker of "pool" crashed: unheard' },
          { reason: "outOfMemory", message: expect.stringContaining('A worker of "pool" ran out of memory') }
        ])
        letGo(flags)
        expect(yield* Fiber.join(bystander)).toBeTypeOf("string")
      })
    )

    it.live("is retired for a fault that an earlier task left behind, which does not fail the call on it", () =>
      Effect.gen(function* () {
        const pool = yield* makePool()
        const ids = new Set()
        for (const how of ["throw", "reject", "exit"]) {
          const flags = newFlags()
          yield* pool.run("litter", [flags, how])
          ids.add(yield* pool.run("wait", flags))
        }
        expect(ids.size).toBe(3)
      }).pipe(
        logsOf,
        Effect.map((lines) => expect(lines).toEqual(Array(3).fill(expect.stringContaining(RETIRED))))
      )
    )

    it.live("releases its layer after such a fault, and leaves no call waiting for what can no longer happen", () =>
      Effect.gen(function* () {
        const pool = yield* makePool()
        const [file, whileIdle, whileBusy] = [yield* tempFile(""), newFlags(), newFlags()]
        yield* pool.run("noteOnClose", file)
        yield* pool.run("litter", [whileIdle, "throw"])
        raise(whileIdle)
        yield* untilThreads(pool, {})
        expect(readFileSync(file, "utf8")).toBe("closed")

        yield* pool.run("litter", [whileBusy, "throw"])
        expect(yield* Effect.flip(pool.run("forever", whileBusy))).toMatchObject({
          reason: "crash",
          cause: { message: "left behind" }
        })
      }).pipe(
        logsOf,
        Effect.map((lines) => expect(lines).toEqual(Array(2).fill(expect.stringContaining(RETIRED))))
      )
    )

    it.live("is retried on its replacement, and is only logged if it was idle", () =>
      Effect.gen(function* () {
        const lines = yield* logsOf(
          Effect.gen(function* () {
            const pool = yield* makePool({ retry: {} })
            expect(yield* pool.run("crashOnce", newFlags(), idempotent)).toBe("recovered")
            const flags = newFlags()
            yield* pool.run("crashLater", flags)
            letGo(flags)
            yield* untilThreads(pool, {})
            expect(yield* pool.run("double", 1)).toBe(2)
          })
        )
        expect(lines).toContain('Warn: A worker of "pool" exited: exit code 1')
      })
    )
  })

  describe("a worker's past", () => {
    const spoil = Effect.fnUntraced(function* (pool: Effect.Success<ReturnType<typeof makePool>>, how: string) {
      const flags = newFlags()
      const id = yield* pool.run("leave", [flags, how])
      yield* until(() => count(flags) > 0)
      return id
    })

    it.live.each(["timer", "microtask", "exit"])("that blocks it (%s) sends the next call to another, once", (how) =>
      Effect.gen(function* () {
        const pool = yield* makePool()
        yield* spoil(pool, how)
        const flags = newFlags()
        expect(yield* outcome(pool.run("reject", flags))).toBe("Rejected")
        expect([count(flags), (yield* pool.snapshot).totals.attempts]).toEqual([1, 2])
      })
    )

    it.live("does not swallow buffers that are moved", () =>
      Effect.gen(function* () {
        const pool = yield* makePool()
        yield* spoil(pool, "timer")
        const data = Uint8Array.of(1, 2)
        const input = { data, flags: newFlags(), fail: false }
        expect(yield* pool.run("bytes", input, { transfer: [data.buffer] })).toEqual(Uint8Array.of(2, 1))
      })
    )

    it.effect("does not count against the timeout", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ timeout: 100 })
        yield* spoil(pool, "timer")
        const call = yield* start(pool.run("double", 1))
        yield* until(() => threadsOf(pool).busy === 0)
        yield* advance(1000)
        expect(yield* Fiber.join(call)).toBe(2)
      })
    )

    it.live("that leaks has it replaced between tasks, and each task still gets the whole limit", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ memoryLimitMb: 96 })
        expect(new Set(yield* Effect.replicateEffect(pool.run("keep", [10, 40]), 12)).size).toBe(2)
      }).pipe(
        logsOf,
        Effect.map((lines) => expect(lines).toEqual([expect.stringContaining("has reached memoryLimitMb")]))
      )
    )

    it.live("that only makes garbage, or fills a cache once, does not", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ memoryLimitMb: 128 })
        const first = yield* pool.run("keep", [60, 0])
        expect(new Set(yield* Effect.replicateEffect(pool.run("keep", [0, 60]), 6))).toEqual(new Set([first]))
      })
    )
  })

  describe("starting", () => {
    const scripted = (script: string, options = {}) =>
      Effect.gen(function* () {
        const file = yield* tempFile(script)
        const module = fixture(`scripted.mjs?file=${encodeURIComponent(file)}`)
        const pool = yield* makePool({ tasks: { double: tasks.double }, module, ...options })
        return { pool, file, loads: () => readFileSync(file, "utf8").split("+").length - 1 }
      })

    it.effect("counts as queueing: the deadline bounds it, the timeout does not, and neither kills the worker", () =>
      Effect.gen(function* () {
        const { file, loads, pool } = yield* scripted("wait", { deadline: 50, circuitBreaker: {}, timeout: 40 })
        const first = yield* start(Effect.flip(pool.run("double", 1)))
        yield* until(() => loads() === 1)
        yield* advance(50)
        expect(yield* Fiber.join(first)).toMatchObject({ _tag: "Timeout", phase: "deadline" })
        yield* pool.reconfigure({ deadline: "1 minute" })
        const second = yield* start(pool.run("double", 1))
        yield* advance(1000)
        writeFileSync(file, "+")
        expect(yield* Fiber.join(second)).toBe(2)
        expect(yield* pool.snapshot).toMatchObject({ totals: { attempts: 1 }, circuitBreaker: { calls: 1 } })
        expect(loads()).toBe(1)
      })
    )

    it.effect("does not use up the maxWait of the calls in the queue, unless it goes on for too long", () =>
      Effect.gen(function* () {
        const { file, pool } = yield* scripted("wait", { maxWait: 1000 })
        const calls = yield* Effect.forEach([1, 2], (n) => start(pool.run("double", n)))
        yield* advance(49_000)
        expect(calls.map(status)).toEqual(["running", "running"])
        calls.push(yield* start(pool.run("double", 3)))
        yield* advance(2000)
        writeFileSync(file, "")
        expect(yield* Effect.forEach(calls, (call) => outcome(Fiber.join(call)))).toEqual([2, "BulkheadFull", 6])
      })
    )

    it.effect("gives the reason why a module cannot load, pauses for longer each time, and recovers", () =>
      Effect.gen(function* () {
        const message = 'A worker of "pool" could not load its module: no such model'
        const lines = yield* logsOf(
          Effect.gen(function* () {
            const { file, loads, pool } = yield* scripted("throw", { minThreads: 1 })
            const loadsByMillis = []
            for (const step of [0, 999, 1, 1999]) {
              yield* advance(step)
              expect(yield* Effect.flip(pool.run("double", 1))).toMatchObject({ reason: "load", message })
              loadsByMillis.push(loads())
            }
            expect(loadsByMillis).toEqual([1, 1, 2, 2])
            yield* advance(1)
            expect(yield* pool.snapshot).toMatchObject({ threads: none, loadFailure: message })
            const { report } = yield* Health.make({ policies: [pool] })
            expect((yield* report).findings).toMatchObject([{ reason: "workerLoadFailed", message }])
            writeFileSync(file, "")
            expect(yield* pool.run("double", 1)).toBe(2)
            expect(yield* pool.snapshot).not.toHaveProperty("loadFailure")
            expect((yield* report).status).toBe("ready")
          })
        )
        expect(lines).toEqual([`Error: ${message}`, `Error: ${message}`])
      })
    )

    it.live("names a missing file and a missing handler, and gives up on a module that hangs", () =>
      logsOf(
        Effect.gen(function* () {
          const pools = [
            yield* makePool({ module: fixture("absent.mjs") }),
            (yield* scripted("", { tasks: { double: tasks.double, halve: tasks.double } })).pool,
            (yield* scripted("spin", { startTimeout: 500 })).pool
          ]
          const failures = yield* Effect.forEach(pools, (pool) => Effect.flip(pool.run("double", 1)), {
            concurrency: 3
          })
          expect(failures).toMatchObject(
            ["absent.mjs", "with halve in both", "not ready after 500 ms"].map((text) => ({
              reason: "load",
              message: expect.stringContaining(text)
            }))
          )
          for (const pool of pools) yield* untilThreads(pool, {})
        })
      )
    )

    it.live("does not go on restarting a module that dies soon after it loads", () =>
      logsOf(
        Effect.gen(function* () {
          const { loads, pool } = yield* scripted("flaky", { minThreads: 1 })
          yield* until(() => loads() === 1)
          yield* untilThreads(pool, {})
          yield* Effect.sleep(100)
          expect([loads(), threadsOf(pool)]).toEqual([1, none])
        })
      )
    )
  })

  describe("the number of workers", () => {
    it.live("follows demand, settings and keepAlive", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ minThreads: 1, keepAlive: 200 })
        expect(threadsOf(pool)).toEqual({ ...none, starting: 1 })
        const flags = newFlags()
        const calls = yield* Effect.forEach([1, 2, 3], () => start(pool.run("hold", flags)))
        yield* untilThreads(pool, { busy: 1 })
        yield* pool.reconfigure({ bulkhead: { maxConcurrent: 3 } })
        yield* untilThreads(pool, { busy: 3 })
        yield* pool.reconfigure({ bulkhead: { maxConcurrent: 2 } })
        letGo(flags)
        expect(new Set(yield* Effect.forEach(calls, Fiber.join)).size).toBe(3)
        expect(threadsOf(pool).idle).toBeLessThanOrEqual(2)
        yield* untilThreads(pool, { idle: 1 })
        yield* Effect.sleep(300)
        expect(threadsOf(pool)).toEqual({ ...none, idle: 1 })
      })
    )

    it.live("serves the calls that were admitted before a cut", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ maxThreads: 2 })
        const flags = newFlags()
        const calls = yield* Effect.forEach([1, 2], () => start(pool.run("hold", flags)))
        yield* pool.reconfigure({ bulkhead: { maxConcurrent: 1 } })
        yield* untilThreads(pool, { busy: 2 })
        letGo(flags)
        yield* Effect.forEach(calls, Fiber.join)
        yield* untilThreads(pool, { idle: 1 })
      })
    )

    it.live("gives each caller its own answer and loses no slot, wherever calls yield or are interrupted", () =>
      Effect.gen(function* () {
        const pool = yield* makePool({ maxThreads: 2, maxQueue: 8, grace: "1 minute" })
        const caller = (id: number) =>
          Effect.gen(function* () {
            for (let n = id * 1000; n < id * 1000 + 100; n++) {
              const call = yield* start(
                Effect.provideService(pool.run("double", n), Scheduler.MaxOpsBeforeYield, 3 + (n % 7))
              )
              for (let step = n % 5; step > 0; step--) yield* Effect.yieldNow
              if (n % 3 === 0) yield* Fiber.interrupt(call)
              else expect(yield* Fiber.join(call)).toBe(2 * n)
            }
          })
        yield* Effect.forEach([1, 2, 3, 4, 5, 6], caller, { concurrency: 6 })
        yield* untilThreads(pool, { idle: 2 })
        expect(yield* pool.snapshot).toMatchObject({ inFlight: 0, bulkhead: { running: 0, queued: 0 } })
      })
    )

    it.live("is zero once the scope has closed, whatever the workers were doing", () =>
      Effect.gen(function* () {
        const file = yield* tempFile("")
        const scope = yield* Scope.make()
        const exits: Array<() => boolean> = []
        const noteThread = (message: unknown) =>
          exits.push(() => (message as { worker: Worker }).worker.threadId === -1)
        const noteProcess = (message: unknown) =>
          exits.push(() => !isRunning((message as { process: ChildProcess }).process.pid!))
        const [news, note] =
          isolation === "thread" ? [channel("worker_threads"), noteThread] : [channel("child_process"), noteProcess]
        news.subscribe(note)
        yield* Effect.addFinalizer(() => Effect.sync(() => news.unsubscribe(note)))
        const make = (options: object) => Scope.provide(makePool(options), scope)
        const [idle, spinning, polite] = yield* Effect.all([make({}), make({}), make({ grace: "1 minute" })])
        const flags = newFlags()
        const running = [yield* begin(polite, "polite", flags)]
        yield* idle.run("noteOnClose", file)
        running.push(yield* begin(spinning, "spin"))
        const starting = yield* make({})
        const waiting = yield* Effect.forEach([spinning, starting], (pool) => start(pool.run("double", 1)))

        yield* Scope.close(scope, Exit.void)
        expect([idle, spinning, polite, starting].map(threadsOf)).toEqual([none, none, none, none])
        expect(exits.map((hasExited) => hasExited())).toEqual([true, true, true, true])
        expect([readFileSync(file, "utf8"), count(flags, 1)]).toEqual(["closed", 1])
        for (const call of [...[...running, ...waiting].map(Fiber.join), idle.run("double", 1)]) {
          expect(yield* Effect.flip(call)).toMatchObject({ _tag: "WorkerFailed", reason: "closed" })
        }
      })
    )

    it.live("keeps the application alive for a call and not for an idle worker, even under --input-type and -e", () =>
      Effect.gen(function* () {
        const source = `import ${JSON.stringify(fixture("unclosed.mjs"))}`
        const { allLines } = yield* launch(["--input-type=module", "-e", source], { ISOLATION: isolation })
        expect(yield* allLines).toEqual(["8"])
      })
    )
  })

  describe("flags", () => {
    it.live.each([
      [["--max-old-space-size=512", "--import", "./test/node/fixtures/workers/registerTsx.mjs"], ""],
      [[], "--import=./test/node/fixtures/workers/registerTsx.mjs"]
    ] as const)("find a preload after the application has changed directory: %j %s", ([flags, NODE_OPTIONS]) =>
      Effect.gen(function* () {
        const env = { ISOLATION: isolation, MODULE: "typescript.ts", MOVE_TO: tmpdir(), NODE_OPTIONS }
        expect(yield* (yield* launch(flags, env)).allLines).toEqual(["8"])
      })
    )

    it.live("bring the application's loader", () =>
      Effect.gen(function* () {
        const isLeftOutByTsx = isolation === "thread" && process.version.startsWith("v20.")
        const loader = isLeftOutByTsx ? fixture("registerTsx.mjs").href : "tsx"
        const { allLines } = yield* launch(["--import", loader], { ISOLATION: isolation, MODULE: "typescript.ts" })
        expect(yield* allLines).toEqual(["8"])
      })
    )
  })
})
