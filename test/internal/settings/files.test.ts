import { describe, expect, it } from "@effect/vitest"
import { Effect, FileSystem, Layer, Metric, Stream } from "effect"
import { Bulkhead, Policy, Settings, TimeLimiter } from "../../../src/index.ts"
import { advance, logsOf } from "../../support.ts"
import { configOf, environment, fromText, refusal } from "./support.ts"

class Db extends Policy.Service<Db>()("db", { bulkhead: { maxConcurrent: 1 }, timeout: "1 second" }) {}
class Mail extends TimeLimiter.Service<Mail>()("mail", "1 second") {}
const services = [Db, Mail] as const

const disk = (files: Record<string, string>, env: Record<string, string> = {}) =>
  Layer.merge(
    FileSystem.layerNoop({
      stream: (path) => Stream.suspend(() => Stream.make(new TextEncoder().encode(files[path])))
    }),
    environment(env)
  )

const fromFiles = (files: Record<string, string>, env?: Record<string, string>) =>
  Layer.provide(Settings.layer(services, { file: Object.keys(files), watch: true }), disk(files, env))

const timeouts = Effect.map(Effect.all([configOf(Db), configOf(Mail)]), (all) =>
  all.map(({ timeout }) => timeout.duration)
)

const limitIn = (text: string) =>
  Effect.provide(
    Effect.map(configOf(Db), ({ bulkhead }) => bulkhead!.maxConcurrent),
    fromText(services, text)
  )

describe("the rest of the file", () => {
  const ours = "a: &a { maxConcurrent: 2 }\nresilience:\n  db:\n    bulkhead: { <<: *a, max-concurrent: 7 }\n"

  it.effect.each([
    "other:\n  ? a\n  : b\n",
    "? [a, b]\n: c\n? { d: e }\n: f\n",
    "other: [!!binary aGk=, !Ref Bucket, !!set { a }, ! b, !<tag:example.com,2000:c> d]\n",
    "other:\n  &k key: 1\n  again: *k\n",
    'other: "a\n  \tb"\n',
    "other: &self { again: *self }\n",
    'other: { 1: a, "1": b }\n',
    "%YAML 1.1\n%TAG ! tag:example.com,2000:\n---\n"
  ])("may be any YAML: %j", (other) => Effect.map(limitIn(other + ours), (limit) => expect(limit).toBe(7)))

  it.effect.each([
    "version: @project.version@\n",
    "node: >=20\n",
    "other:\n  a: { b: {\n    c: 1\n  } }\n",
    "# from an old Mac\r"
  ])("may be as loose as 0.1.0 allowed: %j", (other) =>
    Effect.map(limitIn(other + ours), (limit) => expect(limit).toBe(7))
  )

  it.effect("cannot make work out of one long list that is merged in many places", () =>
    Effect.gen(function* () {
      const chain = Array.from({ length: 5000 }, (_, i) => `m${i}: &m${i} { <<: *list }`)
      const all = chain.map((_, i) => `*m${i}`).join(",")
      const head = `a: &a { maxConcurrent: 4 }\nlist: &list [${"*a,".repeat(20_000)}]`
      expect(yield* limitIn([head, ...chain, `resilience: { db: { bulkhead: { <<: [${all}] } } }`].join("\n"))).toBe(4)
    })
  )

  it.effect("cannot make work out of one huge key that is aliased in many places", () =>
    Effect.gen(function* () {
      const text = `k: &k ${"a-".repeat(250_000)}\nresilience: { db: { <<: [${"{ *k : 1 },".repeat(10_000)}] } }`
      expect(yield* refusal(fromText(services, text))).toEqual([expect.stringMatching(/unknown option/)])
    })
  )

  it.effect.each([
    ["resilience: { db: { timeout: !Env 5s } }", /timeout: expected .*, got a value with the tag "!Env"/],
    ["resilience: { db: { bulkhead: !If { max-queue: 1 } } }", /bulkhead: expected .*the tag "!If"/],
    ["resilience: &r { db: *r }", /db.db: unknown option/],
    ["resilience: { db: *nowhere }", /Unknown alias 'nowhere' at line 1/],
    ['password: "a" hunter2\nresilience: {}', /^(?!.*hunter2).*not valid YAML or JSON: .* at line 1$/],
    [`resilience: ${"[".repeat(1_000_000)}`, /Nested more than 500 deep at line 1$/],
    [`resilience: {}\n${"]".repeat(1_000_000)}`, /not valid YAML or JSON: .* at line 2$/],
    ["]\nresilience: {}", /not valid YAML or JSON: .* at line 1$/]
  ] as const)("does not excuse our own part, case %#", ([text, line]) =>
    Effect.map(refusal(fromText(services, text)), (lines) => expect(lines).toEqual([expect.stringMatching(line)]))
  )
})

describe("defaults", () => {
  it.effect("reach the sections that each policy declares, below its own entry", () =>
    Effect.gen(function* () {
      expect(yield* timeouts).toEqual([5000, 3000])
      expect((yield* configOf(Db)).bulkhead).toMatchObject({ maxConcurrent: 1, maxQueue: 2 })
      expect(Object.keys((yield* configOf(Mail)).options)).toEqual(["timeout"])
    }).pipe(
      Effect.provide(
        fromText(
          services,
          "resilience:\n  db: { timeout: 5s }\n  defaults: { timeout: 3s, bulkhead: { max-queue: 2 }, retry: { max-attempts: 2 } }"
        )
      )
    )
  )

  it.effect("are checked even in a section that nobody declares", () =>
    Effect.map(refusal(fromText(services, "resilience: { defaults: { retry: { max-attempts: 0 } } }")), (lines) =>
      expect(lines).toEqual([expect.stringMatching(/^resilience.defaults.retry.max-attempts: expected/)])
    )
  )

  it.effect("leave a policy of that name its entry", () => {
    class Named extends Bulkhead.Service<Named>()("defaults", { maxConcurrent: 1 }) {}
    return Effect.gen(function* () {
      expect([(yield* configOf(Named)).bulkhead!.maxQueue, (yield* configOf(Db)).bulkhead!.maxQueue]).toEqual([2, 0])
    }).pipe(Effect.provide(fromText([Named, Db], "resilience: { defaults: { bulkhead: { max-queue: 2 } } }")))
  })

  it.effect.each([
    ["defaults: &d { timeout: 3s }", 0],
    ["defaults: { timeout: &t 3s }", 0],
    ["defaults: { timeout: 3s }", 1]
  ] as const)("at the top level are only a place for anchors: %s", ([top, warnings]) =>
    Effect.gen(function* () {
      const unchanged = Effect.map(timeouts, (all) => expect(all).toEqual([1000, 1000]))
      const lines = yield* logsOf(Effect.provide(unchanged, fromText(services, `${top}\nresilience: {}`)))
      expect(lines).toHaveLength(warnings)
    })
  )
})

describe("several files", () => {
  it.effect("layer in order, with every policy's entry above every file's defaults", () =>
    Effect.gen(function* () {
      expect(yield* timeouts).toEqual([5000, 4000])
      expect((yield* (yield* Db).snapshot).settings).toMatchObject({
        "bulkhead.maxConcurrent": { value: 3, file: "prod" },
        "bulkhead.maxQueue": { value: 2, file: "base" }
      })
    }).pipe(
      Effect.provide(
        fromFiles({
          base: "resilience: { defaults: { timeout: 2s }, db: { timeout: 5s, bulkhead: { maxConcurrent: 2, maxQueue: 2 } } }",
          prod: "resilience: { defaults: { timeout: 4s }, db: { bulkhead: { maxConcurrent: 3 } } }"
        })
      )
    )
  )

  it.effect("name the file of each problem", () =>
    Effect.gen(function* () {
      expect(yield* refusal(fromFiles({ base: "resilience: { db: { timeout: 5 } }", prod: "" }))).toEqual([
        '"base": resilience.db.timeout: 5 needs a unit: write 5ms or 5s',
        expect.stringMatching(/^"prod": the file is empty/)
      ])
    })
  )

  it.effect("are all watched, and a reload tells old from new, and which edits have no effect", () =>
    Effect.gen(function* () {
      const files = { base: "resilience: {}", prod: "resilience: { mail: { timeout: 9s } }" }
      const story = Effect.gen(function* () {
        files.base = "resilience: { db: { bulkhead: { maxConcurrent: 3 } } }"
        yield* advance(1000)
        files.base = "resilience: { defaults: { timeout: 90s }, db: { bulkhead: { maxConcurrent: 3 } } }"
        yield* advance(1000)
        files.prod = "resilience: {}"
        yield* advance(1000)
      }).pipe(
        Effect.provide(fromFiles(files, { RESILIENCE_DB_BULKHEAD_MAX_CONCURRENT: "8" })),
        Effect.provideService(Metric.MetricRegistry, new Map())
      )
      expect(yield* logsOf(story)).toEqual([
        'Info: Settings reloaded from "base, prod"; changed: nothing',
        'Warn: Settings edited but overridden: "db" bulkhead.maxConcurrent 3 loses to 8 from the environment',
        'Info: Settings reloaded from "base, prod"; changed: "db" timeout.duration 1s -> 1m 30s',
        'Warn: Settings edited but overridden: "mail" timeout.duration 1m 30s loses to 9s from "prod"',
        'Info: Settings reloaded from "base, prod"; changed: "mail" timeout.duration 9s -> 1m 30s'
      ])
    })
  )
})

describe("Settings.check", () => {
  const check = (text: string, env?: Record<string, string>) =>
    Effect.provide(Settings.check(services, { file: "a" }), disk({ a: text }, env))

  it.effect("fails as the layer would, and builds nothing", () =>
    Effect.gen(function* () {
      const { problems } = yield* Effect.flip(check("resilience: { mail: { bulkhead: { max-queue: 1 } } }"))
      expect(problems).toMatchObject([{ path: ["resilience", "mail", "bulkhead"] }])
      expect(yield* check("resilience: { db: { timeout: 1h } }")).toEqual([])
      expect(yield* Metric.snapshot).toEqual([])
    }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
  )

  it.effect("warns of a wait that is probably in the wrong unit, as the layer does", () =>
    Effect.gen(function* () {
      const text = "resilience: { mail: { timeout: 500m } }"
      const warning =
        'Policy "mail": timeout.duration is 8h 20m in the file, which is over an hour; "m" is minutes and "ms" is milliseconds'
      expect(yield* check(text)).toEqual([warning])
      expect(yield* logsOf(Effect.provide(Mail, fromText(services, text)))).toEqual([`Warn: ${warning}`])
      expect(
        yield* check("resilience: { db: { timeout: Infinity, bulkhead: { maxQueue: 1 } } }", {
          RESILIENCE_DB_BULKHEAD_MAX_WAIT: "100m"
        })
      ).toEqual([expect.stringMatching(/bulkhead.maxWait is 1h 40m in the environment/)])
      expect(yield* logsOf(TimeLimiter.make("batch", "8 hours"))).toEqual([])
    })
  )
})
