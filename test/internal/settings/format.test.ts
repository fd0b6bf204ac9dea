// Users keep these files across releases. Add fixtures and cases; do not change the ones that are here.
import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Schedule } from "effect"
import { Bulkhead, Retry, TimeLimiter } from "../../../src/index.ts"
import { logsOf } from "../../support.ts"
import { Inventory, Payments } from "./services.ts"
import { checked, configOf, fixture, fromText, linesOf } from "./support.ts"

const both = [Payments, Inventory] as const
const payments = (yaml: string) => `resilience:\n  payment-service:\n    ${yaml}\n`
const read = (yaml: string) => Effect.provide(configOf(Payments), fromText(both, payments(yaml)))
const refused = (text: string) => Effect.map(Effect.flip(checked(both, text)), linesOf)

const { millis } = Duration

describe("stored files", () => {
  const savedAs: Record<string, (text: string) => string> = {
    "as it is": (text) => text,
    "with a BOM and CRLF": (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`,
    "with trailing spaces and no last newline": (text) => text.replaceAll("\n", "  \n").trimEnd()
  }
  const cases = [
    ...["kebab.yaml", "mixed.yaml", "camel.json"].flatMap((name) =>
      Object.entries(savedAs).map(([how, save]) => [`${name} ${how}`, save(fixture(name))] as const)
    ),
    ["camel.json on one line", JSON.stringify(JSON.parse(fixture("camel.json")))],
    ["camel.json with tabs", JSON.stringify(JSON.parse(fixture("camel.json")), null, "\t")]
  ] as const

  it.effect.each(cases)("%s", ([, text]) =>
    Effect.gen(function* () {
      expect((yield* configOf(Payments)).options).toEqual({
        deadline: millis(90_000),
        retry: {
          maxAttempts: 4,
          backoff: { base: millis(20), factor: 1.5, max: millis(2000), jitter: { percent: 25 } },
          maxRetryAfter: millis(60_000),
          budget: { percent: 10, minPerSecond: 0.5 }
        },
        hedge: { after: { percentile: 99.5 }, maxHedges: 2 },
        circuitBreaker: {
          window: { time: millis(30_000) },
          minimumCalls: 15,
          failurePercent: 40,
          slowCall: millis(1100),
          slowPercent: 80,
          openFor: { base: millis(2000), max: millis(60_000) },
          trialCalls: 3,
          trialTimeout: millis(15_000),
          observeOnly: true
        },
        rateLimit: { limit: 6000, per: millis(60_000), burst: 50, maxWait: millis(250) },
        bulkhead: { maxConcurrent: 10, maxQueue: 20, maxWait: Duration.zero, adaptive: true },
        timeout: { duration: millis(5000), abandonAfter: millis(500) }
      })
      expect((yield* configOf(Inventory)).options).toEqual({
        retry: { maxAttempts: 2, backoff: { jitter: "equal" }, budget: false },
        circuitBreaker: { window: { calls: 100 }, openFor: millis(30_000) },
        bulkhead: { maxConcurrent: 10, maxQueue: 8 },
        timeout: millis(750)
      })
    }).pipe(Effect.provide(fromText(both, text)))
  )

  it.effect.each(Object.entries(savedAs))("defaults.yaml %s", ([, save]) =>
    Effect.gen(function* () {
      const timeout = { duration: millis(3000), abandonAfter: Duration.infinity }
      expect((yield* configOf(Payments)).options).toMatchObject({
        retry: { maxAttempts: 5, maxRetryAfter: millis(10_000), budget: { percent: 5 } },
        rateLimit: { limit: 500, maxCost: 30_000, per: millis(60_000) },
        bulkhead: { maxConcurrent: 7, maxQueue: 6 },
        timeout
      })
      expect((yield* configOf(Inventory)).options).toMatchObject({ bulkhead: { maxQueue: 6 }, timeout })
    }).pipe(Effect.provide(fromText(both, save(fixture("defaults.yaml")))))
  )
})

describe("durations", () => {
  it.effect.each([
    ["20ms", 20],
    ["15s", 15_000],
    ["1m", 60_000],
    ["2h", 7_200_000],
    ["1d", 86_400_000],
    ["500us", 0.5],
    ["500µs", 0.5],
    ["PT5S", 5000],
    ["PT1M30.5S", 90_500],
    ["2 seconds", 2000],
    ["1 hour 30 minutes", 5_400_000],
    [".5s", 500],
    ["4.35s", 4350],
    ['" 5 s "', 5000],
    ["5\u00a0s", 5000],
    ["0", 0],
    ['"0"', 0],
    ["Infinity", Infinity],
    [".inf", Infinity]
  ] as const)("reads %s", ([text, expected]) =>
    Effect.gen(function* () {
      expect((yield* read(`bulkhead:\n      max-wait: ${text}`)).bulkhead?.maxWait).toBe(expected)
    })
  )

  it.effect.each(["5", '"5"', "1.5"])("asks for a unit after %s", (text) =>
    Effect.gen(function* () {
      const n = text.replaceAll('"', "")
      expect(yield* refused(payments(`timeout: ${text}`))).toEqual([
        `resilience.payment-service.timeout: ${n} needs a unit: write ${n}ms or ${n}s`
      ])
    })
  )

  it.effect.each(["0", "0s", "-5s", "-5", "1,5s", "1,000ms", "5 secondz", "1m30", "1:30", "P1M", "s", '""', "true"])(
    "refuses a timeout of %s",
    (text) =>
      Effect.gen(function* () {
        expect(yield* refused(payments(`timeout: ${text}`))).toEqual([
          expect.stringMatching(/^resilience.payment-service.timeout: expected a duration above zero.*, got /)
        ])
      })
  )
})

describe("merge keys", () => {
  const anchors = `
a: &a { maxQueue: 1, max_concurrent: 11 }
b: &b { max-queue: 2 }
c: &c { <<: *a, max_queue: 3 }
bad: &bad { maxQueue: many }
twice: &twice { maxQueue: 1, max-queue: 2 }
policy: &policy { circuitBreaker: { trialCalls: 1, minimumCalls: 2 }, timeout: 4s }
policies: &policies { payment-service: { timeout: 6s } }
`
  const merged = (text: string) => Effect.provide(configOf(Payments), fromText(both, anchors + text))

  it.effect.each([
    ["{ <<: *a, max-queue: 9 }", 9, 11],
    ["{ max-queue: 9, <<: *a }", 9, 11],
    ["\n      max-queue: 9\n      << : *a", 9, 11],
    ["{ <<: [*a, *b] }", 1, 11],
    ["{ <<: [*b, *a] }", 2, 11],
    ["{ <<: *c }", 3, 11],
    ["{ <<: [*c, *b], maxConcurrent: 12 }", 3, 12],
    ["{ <<: { maxQueue: 1 }, max-queue: 9 }", 9, 7],
    ["{ <<: *bad, max-queue: 9 }", 9, 7]
  ] as const)("override across spellings: %j", ([bulkhead, maxQueue, maxConcurrent]) =>
    Effect.gen(function* () {
      expect((yield* merged(payments(`bulkhead: ${bulkhead}`))).bulkhead).toMatchObject({ maxQueue, maxConcurrent })
    })
  )

  it.effect("replace a whole section, as YAML's do, and work at every level", () =>
    Effect.gen(function* () {
      expect(yield* merged(payments("<<: *policy\n    circuit-breaker: { trial-calls: 9 }"))).toMatchObject({
        timeout: { duration: 4000 },
        circuitBreaker: { trialCalls: 9, minimumCalls: 20 }
      })
      expect((yield* merged("resilience: { <<: *policies }")).timeout.duration).toBe(6000)
      expect((yield* merged("<<: { resilience: *policies }")).timeout.duration).toBe(6000)
    })
  )

  it.effect.each([
    ["{ <<: *twice }", /max-queue: is the same option as "maxQueue"/],
    ["{ <<: *a, max-queue: 1, max_queue: 2 }", /max_queue: is the same option as "max-queue"/],
    ["{ <<: 5 }", /Merge key values must be mappings/],
    ['{ "<<": *a }', /"<<": unknown option/]
  ] as const)("do not excuse %s", ([bulkhead, line]) =>
    Effect.gen(function* () {
      expect(yield* refused(anchors + payments(`bulkhead: ${bulkhead}`))).toEqual([expect.stringMatching(line)])
    })
  )

  it.effect("can chain deeply and multiply", () =>
    Effect.gen(function* () {
      const chain = Array.from({ length: 15_000 }, (_, i) => `l${i + 1}: &l${i + 1} { <<: [*l${i}, *l${i}] }`)
      const text = ["l0: &l0 { maxQueue: 5 }", ...chain, payments("bulkhead: *l15000")].join("\n")
      expect((yield* merged(text)).bulkhead?.maxQueue).toBe(5)
    })
  )
})

describe("what is left out", () => {
  it.effect.each(["backoff: {}", "backoff: { jitter: }", "budget: {}"])("keeps a single value under %s", (group) => {
    class Mail extends Retry.Service<Mail>()("mail", { backoff: Schedule.spaced(5000), budget: false }) {}
    return Effect.gen(function* () {
      expect((yield* configOf(Mail)).options).toEqual(Mail.options)
    }).pipe(Effect.provide(fromText([Mail], `resilience: { mail: { retry: { ${group} } } }`)))
  })

  it.effect.each([
    "resilience:",
    "resilience: {}",
    "resilience:\n  payment-service:",
    payments("bulkhead:"),
    payments("bulkhead: {}"),
    payments("deadline:\n    timeout:"),
    payments("circuit-breaker:\n      window:"),
    payments("circuit-breaker: { window: {} }")
  ])("keeps the code's values: %j", (text) =>
    Effect.gen(function* () {
      expect((yield* configOf(Payments)).options).toEqual(Payments.options)
    }).pipe(Effect.provide(fromText(both, text)))
  )

  it.effect("keeps the other options of a section", () =>
    Effect.gen(function* () {
      expect((yield* read("bulkhead: { max-queue: 5 }")).bulkhead).toMatchObject({ maxConcurrent: 7, maxQueue: 5 })
    })
  )
})

describe("problems", () => {
  it.effect("lists every one with its path, as written", () =>
    Effect.gen(function* () {
      const text = `
resilience:
  payment-service:
    retry: { maxAtempts: 3, when: always, budget: 0 }
    max-concurrent: 10
    circuit_breaker: { failure-percent: 0.5, open-for: { base: 1m, max: 1s } }
    bulkhead: { max-queue: 1, maxQueue: 2, max-concurrent: , adaptive: [true] }
    hedge: { after: { percentile: high } }
  payment_service: {}
  Inventory_v2:
    rate-limit:
    bulkhead: 10
`
      expect((yield* refused(text)).map((line) => line.replace("resilience.payment-service.", ""))).toEqual([
        "retry.maxAtempts: unknown option; the options here are maxAttempts, maxAttemptsAtConflict, backoff, when, maxRetryAfter, maxRetryAfterIfWaiting, budget",
        "retry.when: this option can be set only in code",
        "retry.budget: expected false or { percent, minPerSecond }, got 0",
        expect.stringMatching(/^max-concurrent: unknown option; the options here are deadline, retry, /),
        "circuit_breaker.failure-percent: expected a percentage from 1 to 100, got 0.5 (for 50%, write 50)",
        'bulkhead.maxQueue: is the same option as "max-queue"; use one spelling',
        "bulkhead.max-concurrent: expected a whole number from 1 to 1000000, got null",
        "bulkhead.adaptive: expected true or false, got a list",
        'hedge.after.percentile: expected a percentage from 1 to 100, got "high"',
        'resilience.payment_service: unknown policy; the policies are "payment-service", "Inventory_v2"',
        expect.stringMatching(/^resilience.Inventory_v2.rate-limit: the code does not declare this section/),
        expect.stringMatching(/^resilience.Inventory_v2.bulkhead: expected an object \(.*maxConcurrent.*\), got 10$/),
        expect.stringMatching(/^circuitBreaker.openFor.max: expected at least as long as base/)
      ])
    })
  )

  it.effect.each([
    ["", /^the file is empty/],
    ["# nothing yet\n", /^the file is empty/],
    ["payment-service:\n  timeout: 5s", /^the file has no top-level "resilience" key/],
    ["- a", /^the file has no top-level "resilience" key/],
    ["resilience: {}\n---\nresilience: {}", /^the file has 2 documents/],
    ["resilience:\n  timeout: 5s", /^resilience.timeout: unknown policy/],
    ["resilience: [payment-service]", /^resilience: expected a mapping/],
    ["resilience:\n  payment-service: off", /^resilience.payment-service: expected an object/],
    ["resilience:\n  __proto__: {}", /^resilience.__proto__: unknown policy/],
    ['resilience:\n  "a\\nb": {}', /^resilience."a\\nb": unknown policy/],
    [payments("constructor: {}"), /constructor: unknown option/],
    [payments("timeout: 1s\n    timeout: 2s"), /not valid YAML or JSON: Duplicate key 'timeout' at line 4/],
    [payments("circuit-breaker: { window: { calls: 5, time: 5s } }"), /window: expected either calls or time/],
    [payments("bulkhead: { max-concurrent: 1.5 }"), /expected a whole number/],
    [payments('bulkhead: { max-concurrent: "" }'), /expected a whole number/],
    [payments('bulkhead: { max-concurrent: "1,000" }'), /expected a whole number/],
    ['{ "resilience": { "payment-service": { "timeout": "5s"', /not valid YAML or JSON/],
    ['// tuned by ops\n{\n  "resilience": {}\n}', /not valid YAML or JSON.*comments start with #/],
    [Buffer.from("resilience: {}", "utf16le").toString(), /^the file is not UTF-8/]
  ] as const)("refuses %j", ([text, line]) =>
    Effect.gen(function* () {
      expect(yield* refused(text)).toEqual([expect.stringMatching(line)])
    })
  )

  it.effect("does not carry the rest of a broken file in its error", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Effect.provide(Payments, fromText(both, "password: hunter2\nresilience: {")))
      expect(error._tag).toBe("InvalidSettings")
      expect(JSON.stringify(error) + error.message).not.toContain("hunter2")
    })
  )

  it.effect("warns of settings that were not nested under the top key, and of no other key", () =>
    Effect.gen(function* () {
      const text = "resilience:\npayment-service: { timeout: 5s }\nresilience.a.b: 1\nInventory_v2: { url: x }"
      expect(yield* logsOf(Effect.provide(Payments, fromText(both, text)))).toEqual([
        expect.stringMatching(/^Warn: .*\["payment-service","resilience.a.b"\] is ignored/)
      ])
    })
  )

  it.effect("never expands aliases that multiply", () =>
    Effect.gen(function* () {
      const levels = Array.from({ length: 40 }, (_, i) => `l${i + 1}: &l${i + 1} { a: *l${i}, b: *l${i}, c: *l${i} }`)
      const bomb = ["l0: &l0 x", ...levels, ""].join("\n")
      expect(yield* refused(bomb + payments("deadline: *l40\n    retry: { budget: [*l40] }"))).toEqual([
        expect.stringMatching(/deadline: expected .*, got a mapping$/),
        expect.stringMatching(/budget: expected .*, got a list$/)
      ])
      expect((yield* Effect.provide(configOf(Payments), fromText(both, bomb + payments("")))).timeout.duration).toBe(
        2000
      )
    })
  )

  it.effect("keeps its message short when there are thousands", () =>
    Effect.gen(function* () {
      const keys = `{ ${Array.from({ length: 5000 }, (_, i) => `k${i}: 1`).join(", ")} }`
      expect(yield* refused(payments(`retry: ${keys}`))).toEqual([expect.stringMatching(/retry: has 5000 keys/)])
      expect((yield* refused(`resilience: ${keys}`)).slice(100)).toEqual(["and 4900 more"])
    })
  )
})

describe("names", () => {
  it.effect("gives services that share a name their own sections", () => {
    class Pool extends Bulkhead.Service<Pool>()("db", { maxConcurrent: 1 }) {}
    class Limit extends TimeLimiter.Service<Limit>()("db", "1 second") {}
    return Effect.gen(function* () {
      expect((yield* configOf(Pool)).options).toEqual({ bulkhead: { maxConcurrent: 9 } })
      expect((yield* configOf(Limit)).options).toEqual({ timeout: millis(3000) })
    }).pipe(
      Effect.provide(fromText([Pool, Limit], "resilience: { db: { timeout: 3s, bulkhead: { maxConcurrent: 9 } } }"))
    )
  })

  it.effect.each(["api.example.com:443", 'say "hi"\n', "支払い", "__proto__", "404", "a <<: b"])(
    "takes %j as written",
    (name) => {
      class Odd extends TimeLimiter.Service<Odd>()(name, "1 second") {}
      return Effect.gen(function* () {
        expect((yield* configOf(Odd)).timeout.duration).toBe(3000)
      }).pipe(Effect.provide(fromText([Odd], `resilience:\n  ${JSON.stringify(name)}:\n    timeout: 3s`)))
    }
  )
})
