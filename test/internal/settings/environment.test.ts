import { describe, expect, it } from "@effect/vitest"
import { Cause, ConfigProvider, Effect, Layer } from "effect"
import { Bulkhead, InvalidOptions, type Policy, TimeLimiter } from "../../../src/index.ts"
import { ownersBeside } from "../../../src/internal/settings/variables.ts"
import { logsOf } from "../../support.ts"
import { Payments } from "./services.ts"
import { checked, configOf, environment, fromText, linesOf, refusal } from "./support.ts"

type Env = Record<string, string>
type Service<Self> = Policy.AnyService<Self> & { readonly layerConfig: Layer.Layer<Self, InvalidOptions> }

const layer = <Self>(service: Service<Self>, env: Env) => Layer.provide(service.layerConfig, environment(env))
const read = <Self>(service: Service<Self>, env: Env) => Effect.provide(configOf(service), layer(service, env))
const P = "RESILIENCE_PAYMENT_SERVICE_"

describe("layerConfig", () => {
  it.effect("lays variables over the code's values", () =>
    Effect.gen(function* () {
      const config = yield* read(Payments, {
        [`${P}BULKHEAD_MAX_CONCURRENT`]: "40",
        [`${P}BULKHEAD_ADAPTIVE`]: "1",
        [`${P}TIMEOUT`]: "5s\r",
        [`${P}TIMEOUT_ABANDON_AFTER`]: "PT1S",
        [`${P}CIRCUIT_BREAKER_FAILURE_PERCENT`]: "25%",
        [`${P}CIRCUIT_BREAKER_WINDOW_TIME`]: "1m",
        [`${P}RETRY_BUDGET`]: "false",
        [`${P}DEADLINE`]: "",
        PATH: "/bin"
      })
      expect(config).toMatchObject({
        bulkhead: { maxConcurrent: 40, maxQueue: 3, adaptive: true },
        timeout: { duration: 5000, abandonAfter: 1000 },
        circuitBreaker: { failurePercent: 25, windowTime: 60_000, windowCalls: undefined },
        retry: { budget: { minPerSecond: Infinity } },
        deadline: 60_000
      })
    })
  )

  it.effect("leaves `layer` to the code alone", () =>
    Effect.gen(function* () {
      expect((yield* configOf(Payments)).timeout.duration).toBe(2000)
    }).pipe(Effect.provide(Layer.provide(Payments.layer, environment({ [`${P}TIMEOUT`]: "5s" }))))
  )

  it.effect("lists every bad, misspelt and conflicting variable", () =>
    Effect.gen(function* () {
      const lines = yield* refusal(
        layer(Payments, {
          [`${P}DEADLINE`]: "5",
          [`${P}BULKHEAD_MAX_CONCURENT`]: "4",
          [`${P}BULKHEAD_MAX_QUEUE`]: "many",
          [`${P}MAX_ATTEMPTS`]: "4",
          [`${P}CIRCUIT_BREAKER_OPEN_FOR`]: "5s",
          [`${P}CIRCUIT_BREAKER_OPEN_FOR_MAX`]: "9s",
          [`${P}RETRY_BACKOFF_BASE`]: "2s",
          [`${P}RETRY_BACKOFF_MAX`]: "1s"
        })
      )
      expect(lines.map((line) => line.replaceAll(P, "_"))).toEqual([
        "_DEADLINE: 5 needs a unit: write 5ms or 5s",
        "_BULKHEAD_MAX_CONCURENT: unknown option; _ can be followed by BULKHEAD_MAX_CONCURRENT, BULKHEAD_MAX_QUEUE, BULKHEAD_MAX_WAIT, BULKHEAD_ADAPTIVE",
        '_BULKHEAD_MAX_QUEUE: expected a whole number from 0 to 1000000, got "many"',
        expect.stringMatching(/^_MAX_ATTEMPTS: unknown option; .*RETRY_MAX_ATTEMPTS/),
        "_CIRCUIT_BREAKER_OPEN_FOR: conflicts with _CIRCUIT_BREAKER_OPEN_FOR_MAX; set only one of them",
        expect.stringMatching(/^retry.backoff.max: expected at least as long as base/)
      ])
    })
  )

  it.effect("warns of a section that the code does not declare", () =>
    Effect.gen(function* () {
      class Mail extends TimeLimiter.Service<Mail>()("mail", "1 second") {}
      expect(yield* logsOf(Layer.build(layer(Mail, { RESILIENCE_MAIL_RETRY_MAX_ATTEMPTS: "2" })))).toEqual([
        expect.stringMatching(
          /^Warn: RESILIENCE_MAIL_RETRY_MAX_ATTEMPTS is ignored: the code does not declare this section/
        )
      ])
    })
  )

  it.effect("still dies of a bad value in code, even one that a variable replaces", () =>
    Effect.gen(function* () {
      class Bad extends Bulkhead.Service<Bad>()("bad", { maxConcurrent: 0 }) {}
      const env = { RESILIENCE_BAD_BULKHEAD_MAX_CONCURRENT: "2" }
      for (const built of [layer(Bad, env), fromText([Bad], "resilience:", env)] as Array<Layer.Layer<Bad, unknown>>) {
        const cause = yield* Effect.flip(Effect.sandbox(Effect.provide(Bad, built)))
        expect(Cause.hasDies(cause)).toBe(true)
        expect(Cause.squash(cause)).toBeInstanceOf(InvalidOptions)
      }
    })
  )
})

describe("names", () => {
  it.effect.each([
    ["userProfile", "USER_PROFILE"],
    ["api.example.com:443", "API_EXAMPLE_COM_443"],
    ["s3Upload", "S3_UPLOAD"],
    ["HTTPGateway", "HTTP_GATEWAY"],
    ["tenant-4000000000", "TENANT_4000000000"],
    ["/orders/", "ORDERS"],
    ["платежи", "ПЛАТЕЖИ"]
  ] as const)("%s has the prefix RESILIENCE_%s", ([name, prefix]) =>
    Effect.gen(function* () {
      class Named extends TimeLimiter.Service<Named>()(name, "1 second") {}
      expect((yield* read(Named, { [`RESILIENCE_${prefix}_TIMEOUT`]: "3s" })).timeout.duration).toBe(3000)
      expect(yield* refusal(layer(Named, { [`RESILIENCE_${prefix}_TIMOUT`]: "3s" }))).toHaveLength(1)
    })
  )

  it.effect("tells a name from a longer one that starts with it", () =>
    Effect.gen(function* () {
      class Short extends TimeLimiter.Service<Short>()("payment", "1 second") {}
      const env = { RESILIENCE_PAYMENT_TIMEOUT: "3s", [`${P}TIMEOUT`]: "4s", [`${P}RETRY_MAX_ATTEMPTS`]: "2" }
      expect((yield* read(Short, env)).timeout.duration).toBe(3000)
      expect((yield* read(Payments, env)).timeout.duration).toBe(4000)
      expect(yield* logsOf(read(Short, env))).toEqual([])
    })
  )

  it.effect("gives services that share a name their own sections", () =>
    Effect.gen(function* () {
      class Pool extends Bulkhead.Service<Pool>()("db", { maxConcurrent: 1 }) {}
      class Limit extends TimeLimiter.Service<Limit>()("db", "1 second") {}
      const env = { RESILIENCE_DB_TIMEOUT: "3s", RESILIENCE_DB_BULKHEAD_MAX_CONCURRENT: "9" }
      expect(yield* read(Pool, env)).toMatchObject({ timeout: { duration: Infinity }, bulkhead: { maxConcurrent: 9 } })
      const { bulkhead, timeout } = yield* read(Limit, env)
      expect([timeout.duration, bulkhead]).toEqual([3000, undefined])
    })
  )

  it.effect("refuses a variable that two names could own, and only if it is set", () =>
    Effect.gen(function* () {
      class Kebab extends TimeLimiter.Service<Kebab>()("geo-ip", "1 second") {}
      class Camel extends TimeLimiter.Service<Camel>()("geoIp", "2 seconds") {}
      expect((yield* read(Camel, {})).timeout.duration).toBe(2000)
      expect(yield* refusal(layer(Kebab, { RESILIENCE_GEO_IP_TIMEOUT: "3s" }))).toEqual([
        'RESILIENCE_GEO_IP_TIMEOUT: could be meant for "geo-ip" or "geoIp"; rename one of them'
      ])
    })
  )

  it.effect.each(["RESILIENCE_PAYMNT_TIMEOUT", `${P}EU_TIMEOUT`])(
    "takes %s for an unknown policy's: a warning from layerConfig, an error from Settings.check",
    (variable) =>
      Effect.gen(function* () {
        expect(yield* logsOf(read(Payments, { [variable]: "3s" }))).toEqual([
          `Warn: ${variable} is ignored: it names no option of any declared policy`
        ])
        expect(linesOf(yield* Effect.flip(checked([Payments], "resilience:", { [variable]: "3s" })))).toEqual([
          `${variable}: unknown policy; the prefixes are ${P}`
        ])
      })
  )

  it.effect("starts beside the variables that Kubernetes sets for a Service named resilience-demo", () =>
    Effect.gen(function* () {
      const env = { RESILIENCE_DEMO_SERVICE_HOST: "10.0.0.1", RESILIENCE_DEMO_PORT_8080_TCP_PORT: "8080" }
      expect(
        (yield* Effect.provide(configOf(Payments), fromText([Payments], "resilience:", env))).timeout.duration
      ).toBe(2000)
    })
  )
})

describe("other providers", () => {
  const { fromDotEnvContents, fromEnv, fromUnknown, nested, orElse } = ConfigProvider
  const providers = (key: string) => ({
    "a flat object": fromUnknown({ [P + key]: "3s" }),
    "a nested object": fromUnknown({ resilience: { "payment-service": { [key.toLowerCase()]: "3s" } } }),
    "a prefix": nested(fromEnv({ env: { [`APP_${P}${key}`]: "3s" } }), "APP"),
    "a .env file behind the environment": orElse(fromEnv({ env: { A: "1" } }), fromDotEnvContents(`${P}${key}=3s`))
  })
  const using = (provider: ConfigProvider.ConfigProvider) =>
    Layer.provide(Payments.layerConfig, ConfigProvider.layer(provider))

  it.effect.each(Object.entries(providers("TIMEOUT")))("reads %s", ([, provider]) =>
    Effect.gen(function* () {
      expect((yield* Effect.provide(configOf(Payments), using(provider))).timeout.duration).toBe(3000)
    })
  )

  it.effect.each(Object.entries(providers("TIMOUT")))("finds a misspelling in %s", ([, provider]) =>
    Effect.gen(function* () {
      expect(yield* refusal(using(provider))).toEqual([expect.stringContaining(`${P}TIMOUT: unknown option`)])
    })
  )

  it.effect("fails when the provider does", () =>
    Effect.gen(function* () {
      const broken = ConfigProvider.make(() => Effect.fail(new ConfigProvider.SourceError({ message: "sealed" })))
      expect(yield* refusal(using(broken))).toEqual(["RESILIENCE: cannot be read: sealed"])
    })
  )
})

// Last, because it fills the list of declared services for the rest of this file.
it.effect("serves a class that is declared after thousands of others", () =>
  Effect.gen(function* () {
    for (let tenant = 0; tenant < 2000; tenant++) TimeLimiter.Service()(`tenant-${tenant}`, "1 second")
    class Late extends TimeLimiter.Service<Late>()("late", "1 second") {}
    expect(ownersBeside([])).toHaveLength(1000)
    expect((yield* read(Late, { RESILIENCE_LATE_TIMEOUT: "3s" })).timeout.duration).toBe(3000)
    expect(yield* refusal(layer(Late, { RESILIENCE_LATE_TIMOUT: "3s" }))).toHaveLength(1)
  })
)
