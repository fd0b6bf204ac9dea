import * as fs from "node:fs"
import { join } from "node:path"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { describe, expect, it } from "@effect/vitest"
import { Effect, FileSystem, Layer, Metric, Schedule } from "effect"
import { build } from "esbuild"
import { Bulkhead, CircuitBreaker, KeyedPolicy, Settings } from "../../src/index.ts"
import { configOf, environment, fakeFile, fromText, refusal } from "../internal/settings/support.ts"
import { advance, after, logsOf, outcome, start, status, timed } from "../support.ts"

class Pool extends Bulkhead.Service<Pool>()("pool", { maxConcurrent: 1, maxQueue: 1 }) {}
class Breaker extends CircuitBreaker.Service<Breaker>()("breaker", { window: { calls: 1 }, openFor: "30 seconds" }) {}

const yaml = (bulkhead: string, breaker = "") =>
  `resilience:\n  pool:\n    bulkhead: { ${bulkhead} }\n  breaker:\n    circuit-breaker: { ${breaker} }\n`
const limitOf = (limit: number) => yaml(`max-concurrent: ${limit}`)
const limit = Effect.map(configOf(Pool), ({ bulkhead }) => bulkhead!.maxConcurrent)

const reloads = Effect.map(Metric.snapshot, (metrics) =>
  Object.fromEntries(
    metrics
      .filter(({ id }) => id === "resilience_settings_reloads_total")
      .map(({ attributes, state }) => [attributes!.outcome, (state as { count: number }).count])
  )
)

const stale = Effect.map(
  Metric.snapshot,
  (metrics) => (metrics.find(({ id }) => id === "resilience_settings_stale")!.state as Metric.GaugeState<number>).value
)

const watching = <A, E>(
  text: string,
  test: (file: ReturnType<typeof fakeFile>) => Effect.Effect<A, E, Pool | Breaker>,
  { env = {}, watch = true } = {}
) => {
  const file = fakeFile(text)
  const layer = Settings.layer([Pool, Breaker], { file: "settings.yaml", watch })
  return test(file).pipe(
    Effect.provide(Layer.provide(layer, [file.layer, environment(env)])),
    Effect.provideService(Metric.MetricRegistry, new Map()),
    logsOf
  )
}

const save = (file: { text: string | undefined }, text: string | undefined) =>
  Effect.suspend(() => {
    file.text = text
    return advance(1000)
  })

describe("Settings.layer", () => {
  it.effect("takes the code, then the file, then the environment", () =>
    Effect.gen(function* () {
      expect((yield* configOf(Pool)).bulkhead).toMatchObject({ maxQueue: 1, maxWait: 2000, maxConcurrent: 9 })
    }).pipe(
      Effect.provide(
        fromText([Pool, Breaker], yaml("max-concurrent: 5, max-wait: 2s"), {
          RESILIENCE_POOL_BULKHEAD_MAX_CONCURRENT: "9"
        })
      )
    )
  )

  it.effect("reports the file's problems and the environment's together, even one that is overridden", () =>
    Effect.gen(function* () {
      const env = { RESILIENCE_POOL_BULKHEAD_MAX_CONCURRENT: "9", RESILIENCE_POOL_BULKHEAD_MAX_QUEUE: "-1" }
      expect(yield* refusal(fromText([Pool, Breaker], limitOf(0), env))).toEqual([
        "resilience.pool.bulkhead.max-concurrent: expected a whole number from 1 to 1000000, got 0",
        "RESILIENCE_POOL_BULKHEAD_MAX_QUEUE: expected a whole number from 0 to 1000000, got -1"
      ])
    })
  )

  it.effect("dies of its own bad options", () =>
    Effect.gen(function* () {
      const layer = Settings.layer([Pool], { file: "", watch: { every: 0 } })
      const defect = yield* Effect.provide(Pool, Layer.provide(layer, fakeFile("").layer)).pipe(
        Effect.catchDefect(Effect.succeed)
      )
      expect(defect).toMatchObject({ problems: [{ path: ["file"] }, { path: ["watch", "every"] }] })
    })
  )

  it("stays out of the bundle of a program that uses only policies", async () => {
    const bundles = async (module: string) => {
      const contents = `import { ${module} } from "../../src/index.ts"; console.log(${module})`
      const stdin = { contents, resolveDir: import.meta.dirname }
      const { outputFiles } = await build({ stdin, bundle: true, write: false, format: "esm" })
      return outputFiles[0]!.text.includes("node_modules/yaml/")
    }
    expect([await bundles("Policy"), await bundles("Settings")]).toEqual([false, true])
  })

  it("loads the YAML library on demand, and not with the package", async () => {
    const entryPoints = [join(import.meta.dirname, "../../src/index.ts")]
    const { metafile } = await build({ entryPoints, bundle: true, packages: "external", write: false, metafile: true })
    const imports = Object.values(metafile.inputs).flatMap(({ imports }) => imports)
    expect(imports.filter(({ path }) => path === "yaml").map(({ kind }) => kind)).toEqual(["dynamic-import"])
  })
})

describe("watching", () => {
  it.effect("applies a change, and gives a removed key the code's value again", () =>
    Effect.gen(function* () {
      const logs = yield* watching(limitOf(2), (file) =>
        Effect.gen(function* () {
          yield* advance(5000)
          expect(yield* reloads).toEqual({ applied: 0, rejected: 0 })
          yield* save(file, limitOf(3))
          expect(yield* limit).toBe(3)
          yield* save(file, yaml(""))
          expect(yield* limit).toBe(1)
          expect(yield* reloads).toEqual({ applied: 2, rejected: 0 })
        })
      )
      expect(logs).toEqual([
        'Info: Settings reloaded from "settings.yaml"; changed: "pool" bulkhead.maxConcurrent 2 -> 3',
        'Info: Settings reloaded from "settings.yaml"; changed: "pool" bulkhead.maxConcurrent 3 -> 1'
      ])
    })
  )

  it.effect("keeps the environment on top", () =>
    watching(
      limitOf(2),
      (file) =>
        Effect.gen(function* () {
          yield* save(file, yaml("max-concurrent: 3, max-queue: 4"))
          expect((yield* configOf(Pool)).bulkhead).toMatchObject({ maxConcurrent: 9, maxQueue: 4 })
        }),
      { env: { RESILIENCE_POOL_BULKHEAD_MAX_CONCURRENT: "9" } }
    )
  )

  it.effect("leaves a circuit open with 20 s left, through a reload and an invalid one", () =>
    watching(limitOf(2), (file) =>
      Effect.gen(function* () {
        const circuit = Effect.map((yield* Breaker).snapshot, ({ circuitBreaker }) => circuitBreaker)
        yield* outcome(Breaker.protect(Effect.fail("down")))
        yield* advance(9000)
        yield* save(file, yaml("", "open-for: 1s, window: { calls: 5 }"))
        expect(yield* circuit).toMatchObject({ state: "Open", retryAfterMillis: 20_000 })
        yield* save(file, yaml("", "open-for: 1"))
        expect(yield* circuit).toMatchObject({ state: "Open", retryAfterMillis: 19_000 })
        expect((yield* configOf(Breaker)).circuitBreaker).toMatchObject({ openBase: 1000, windowCalls: 5 })
      })
    )
  )

  it.effect("lets running calls go on, and starts queued ones when the limit rises", () =>
    watching(yaml("max-wait: 1m"), (file) =>
      Effect.gen(function* () {
        const running = yield* start(Pool.protect(after(5000, Effect.succeed("slow"))))
        const queued = yield* start(Pool.protect(Effect.succeed("quick")))
        yield* save(file, limitOf(2))
        expect([status(running), status(queued)]).toEqual(["running", "quick"])
        yield* advance(4000)
        expect(status(running)).toBe("slow")
      })
    )
  )

  it.effect.each([
    ["invalid for another policy", yaml("max-concurrent: 3", "failure-percent: 0"), "failure-percent: expected"],
    ["invalid as a whole", yaml("max-concurrent: 3", "open-for: { base: 1h }"), "at least as long as base"],
    ["cut short", limitOf(3).slice(0, 48), "not valid YAML"],
    ["empty", "", "is empty"],
    ["gone", undefined, "cannot be read"]
  ] as const)("keeps the old settings when the file is %s, says so once, and recovers", ([, text, reason]) =>
    Effect.gen(function* () {
      const logs = yield* watching(limitOf(2), (file) =>
        Effect.gen(function* () {
          yield* save(file, text)
          yield* advance(10_000)
          expect([yield* limit, yield* reloads, yield* stale]).toEqual([2, { applied: 0, rejected: 1 }, 1])
          yield* save(file, limitOf(4))
          expect([yield* limit, yield* reloads, yield* stale]).toEqual([4, { applied: 1, rejected: 1 }, 0])
        })
      )
      expect(logs).toEqual([
        expect.stringMatching(new RegExp(`^Error: The old settings stay.*${reason}`, "s")),
        expect.stringMatching(/^Info: /)
      ])
    })
  )

  it.effect("waits until the file has stopped changing", () =>
    watching(limitOf(2), (file) =>
      Effect.gen(function* () {
        for (const text of [undefined, "", "resilience:", limitOf(1), limitOf(10), limitOf(100)]) {
          file.text = text
          yield* advance(500)
          expect(yield* limit).toBe(2)
        }
        yield* advance(500)
        expect([yield* limit, yield* reloads]).toEqual([100, { applied: 1, rejected: 0 }])
      })
    )
  )

  it.effect("undoes a `reconfigure` only when that policy's settings change", () =>
    watching(yaml("max-wait: 1s"), (file) =>
      Effect.gen(function* () {
        yield* (yield* Pool).reconfigure({ bulkhead: { maxConcurrent: 50 } })
        yield* save(file, yaml("maxWait: 1000ms", "trial-calls: 1"))
        expect(yield* limit).toBe(50)
        yield* save(file, yaml("max-wait: 2s"))
        expect(yield* limit).toBe(1)
      })
    )
  )

  it.effect("reaches a keyed policy's members, old and new", () => {
    class Hosts extends KeyedPolicy.Service<Hosts>()("hosts", { timeout: "1 minute" }) {}
    const file = fakeFile("resilience: { hosts: { timeout: 2s } }")
    const layer = Settings.layer([Hosts], { file: "settings.yaml", watch: true })
    const patience = (key: string) => Effect.map(timed(Hosts.protect(key, Effect.never), 3000), ({ took }) => took)
    return Effect.gen(function* () {
      expect(yield* patience("a")).toBe(2000)
      yield* save(file, "resilience: { hosts: { timeout: 1s } }")
      expect([yield* patience("a"), yield* patience("b")]).toEqual([1000, 1000])
    }).pipe(Effect.provide(Layer.provide(layer, [file.layer, environment({})])), logsOf)
  })

  it.effect("says so if a defect ends it", () =>
    Effect.gen(function* () {
      const logs = yield* watching(limitOf(2), (file) =>
        Effect.gen(function* () {
          // The fake file system throws when it cannot count a read.
          Object.freeze(file)
          yield* advance(1000)
          expect(yield* stale).toBe(1)
        })
      )
      expect(logs).toEqual([expect.stringMatching(/^Error: Stopped watching "settings.yaml"/)])
    })
  )

  it.effect("leaves no alarm behind when the layer closes", () =>
    Effect.gen(function* () {
      const file = fakeFile(limitOf(2))
      const layer = Settings.layer([Pool, Breaker], { file: "settings.yaml", watch: true })
      const whileOpen = Effect.andThen(save(file, ""), stale)
      expect(yield* Effect.provide(whileOpen, Layer.provide(layer, [file.layer, environment({})]))).toBe(1)
      expect(yield* stale).toBe(0)
    }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()), logsOf)
  )

  it.effect("reads once without `watch`, and no more once the layer has closed", () =>
    Effect.gen(function* () {
      for (const watch of [false, true]) {
        let seen!: { reads: number }
        yield* watching(limitOf(2), (file) => Effect.as(advance(1000), (seen = file)), { watch })
        yield* advance(10_000)
        expect(seen.reads).toBe(watch ? 3 : 1)
      }
    })
  )
})

describe("on a real disk", () => {
  const inFolder = <A, E>(test: (at: (name: string) => string) => Effect.Effect<A, E, FileSystem.FileSystem>) =>
    Effect.gen(function* () {
      const folder = yield* (yield* FileSystem.FileSystem).makeTempDirectoryScoped()
      yield* logsOf(test((name) => join(folder, name)))
    }).pipe(Effect.provide([NodeFileSystem.layer, environment({})]))

  const layerFor = (file: string) =>
    Layer.provide(Settings.layer([Pool, Breaker], { file, watch: { every: 10 } }), NodeFileSystem.layer)

  const becomes = (expected: number) =>
    limit.pipe(
      Effect.repeat({ until: (limit) => limit === expected, schedule: Schedule.spaced(5) }),
      Effect.timeout("20 seconds")
    )

  it.live("follows a write in place and an editor's renames", () =>
    inFolder((at) => {
      fs.writeFileSync(at("a.yaml"), limitOf(2))
      return Effect.gen(function* () {
        for (const limit of [3, 4]) {
          fs.renameSync(at("a.yaml"), at("a.yaml~"))
          fs.writeFileSync(at(".a.swp"), limitOf(limit))
          fs.renameSync(at(".a.swp"), at("a.yaml"))
          yield* becomes(limit)
        }
        fs.writeFileSync(at("a.yaml"), limitOf(5))
        expect(yield* becomes(5)).toBe(5)
      }).pipe(Effect.provide(layerFor(at("a.yaml"))))
    })
  )

  it.live("follows a ConfigMap's symlink swaps", () =>
    inFolder((at) => {
      const publish = (limit: number) => {
        fs.mkdirSync(at(`..${limit}`))
        fs.writeFileSync(at(`..${limit}/a.yaml`), limitOf(limit))
        fs.symlinkSync(`..${limit}`, at("..data_tmp"))
        fs.renameSync(at("..data_tmp"), at("..data"))
        fs.rmSync(at(`..${limit - 1}`), { recursive: true, force: true })
      }
      publish(2)
      fs.symlinkSync("..data/a.yaml", at("a.yaml"))
      return Effect.gen(function* () {
        for (const limit of [3, 4]) {
          publish(limit)
          expect(yield* becomes(limit)).toBe(limit)
        }
      }).pipe(Effect.provide(layerFor(at("a.yaml"))))
    })
  )

  it.live("reads 1 MiB, and refuses a byte more, a missing file and a folder", () =>
    inFolder((at) =>
      Effect.gen(function* () {
        fs.writeFileSync(at("a.yaml"), `\n${limitOf(2)}`.padStart(1024 * 1024, "#"))
        expect(yield* Effect.provide(limit, layerFor(at("a.yaml")))).toBe(2)
        fs.appendFileSync(at("a.yaml"), "\n")
        expect(yield* refusal(layerFor(at("a.yaml")))).toEqual(["the file is larger than 1 MiB"])
        expect(yield* refusal(layerFor(at("b.yaml")))).toEqual([expect.stringMatching(/cannot be read: NotFound/)])
        expect(yield* refusal(layerFor(at(".")))).toEqual([expect.stringMatching(/cannot be read/)])
      })
    )
  )
})
