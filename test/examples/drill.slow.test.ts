// The service of docs/operating.md, broken in one way after another, in virtual time. What it exports is fed to
// promtool with examples/operations/alerts.yaml.
import { expect, it } from "@effect/vitest"
import { Effect, Exit, Layer, Metric, Random, Scope } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import { Redis } from "effect/persistence"
import { spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { afterAll } from "vitest"
import { watchingDoor } from "../../src/internal/health/shedding.ts"
import { CurrentDoor } from "../../src/internal/model/Door.ts"
import { Balancer, KeyedPolicy, Policy, Settings } from "../../src/index.ts"
import { Fleet } from "../../src/redis/index.ts"
import { environment, fakeFile } from "../internal/settings/support.ts"
import { advance, idempotent, start } from "../support.ts"

const root = join(import.meta.dirname, "../..")
const page = readFileSync(join(root, "docs/operating.md"), "utf8")
const block = (language: string) => new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s").exec(page)![1]!

// Inside the project, so that its imports resolve.
mkdirSync(join(root, "reports"), { recursive: true })
const folder = mkdtempSync(join(root, "reports", "drill-"))
afterAll(() => rmSync(folder, { recursive: true }))

/** The guide's program, with a handler that the drill can replace, and with no port open. */
const program = block("ts no-run")
  .replace(/"effect-resilience(\/\w+)?"/g, '"../../src$1/index.ts"')
  .replace(/^const charge = .*/m, "export const route = {}\nconst charge = Effect.suspend(() => route.handler)")
  .replace(/^NodeRuntime.runMain.*/m, "export { Payments, policies, Routes }")
writeFileSync(join(folder, "service.ts"), program)
const { Payments, policies, route, Routes } = await import(join(folder, "service.ts"))

const SCRAPE_EVERY = 15
const PER_SECOND = 2
const INSTANCE = "checkout-1:9000"

const answer = (status: number) => Effect.delay(Effect.succeed(new Response(null, { status })), 50)
const paying = (dependency: (index: number) => Effect.Effect<unknown>) =>
  Effect.succeed((index: number) => Payments.protect(dependency(index)))
const well = paying(() => answer(200))

interface Drill {
  /** Breaks something, and gives what each request's handler is to do. */
  readonly begin: Effect.Effect<(index: number) => Effect.Effect<unknown, unknown, unknown>, unknown, unknown>
  readonly settings?: string
  readonly headers?: Record<string, string>
  readonly sheds?: boolean
  /** The service is stopped in the middle of its requests, and started again, this often. In seconds. */
  readonly restartsEvery?: number
}

const file = fakeFile("")

const startService = ({ begin, settings, sheds }: Drill) =>
  Effect.gen(function* () {
    file.text = settings === undefined ? block("yaml") : `resilience: { payments: { ${settings} } }`
    const fromFile = Settings.layer(policies, { file: "resilience.yaml", watch: true })
    const services = yield* Layer.build(Layer.provide(fromFile, [file.layer, environment({})]))
    // The real door goes by the real CPU, and has its own tests.
    let turn = 0
    const door = yield* watchingDoor({ tryEnter: () => !sheds, wait: () => Effect.sync(() => turn++ % 2 === 0) })
    const app = yield* HttpRouter.toHttpEffect(Routes).pipe(
      Effect.provideService(CurrentDoor, door),
      Effect.provide(services)
    )
    const call = yield* Effect.provide(begin, services)
    return (index: number, headers: Drill["headers"] = {}) => {
      route.handler = Effect.as(call(index), HttpServerResponse.empty())
      const request = HttpServerRequest.fromWeb(new Request("http://localhost/charge", { method: "POST", headers }))
      return app.pipe(
        Effect.provideService(HttpServerRequest.HttpServerRequest, request),
        Effect.scoped,
        Effect.provide(services)
      )
    }
  })

/** Eight minutes of requests. Gives each series with its value at every scrape. */
const scrapesOf = (drill: Drill) =>
  Effect.gen(function* () {
    const [seconds, { restartsEvery = seconds }] = [480, drill]
    const series = new Map<string, Array<string>>()
    for (let second = 0; second < seconds;) {
      const scope = yield* Scope.make()
      const inProcess = Effect.provideService(Metric.MetricRegistry, new Map())
      const request = yield* inProcess(Scope.provide(startService(drill), scope))
      do {
        for (let index = second * PER_SECOND; index < (second + 1) * PER_SECOND; index++) {
          yield* Effect.forkIn(Effect.exit(inProcess(request(index, drill.headers))), scope, { startImmediately: true })
          yield* advance(1000 / PER_SECOND)
        }
        if (++second % SCRAPE_EVERY !== 0) continue
        for (const [, name, value] of (yield* inProcess(PrometheusMetrics.format())).matchAll(
          /^(\w+\{.*)\} (\S+)$/gm
        )) {
          if (!series.has(name!)) series.set(name!, Array(seconds / SCRAPE_EVERY).fill("_"))
          series.get(name!)![second / SCRAPE_EVERY - 1] = value!
        }
      } while (second % restartsEvery !== 0)
      yield* start(Scope.close(scope, Exit.void))
      yield* advance(0)
    }
    return [...series].map(([name, values]) => ({
      series: `${name},instance="${INSTANCE}"}`,
      values: values.join(" ")
    }))
  }).pipe(Random.withSeed(1))

const hasPromtool = spawnSync("promtool", ["--version"]).error === undefined || process.env.CI !== undefined

/** Every alert that fired at any time, as its labels. promtool tells what a query gave only if it was to give something else. */
const alertsOf = (drill: Drill) =>
  Effect.map(scrapesOf(drill), (input_series) => {
    const query = { expr: 'max_over_time(ALERTS{alertstate="firing"}[8m])', eval_time: "7m45s", exp_samples: [] }
    const tests = [{ interval: `${SCRAPE_EVERY}s`, input_series, promql_expr_test: [query] }]
    const rule_files = [join(root, "examples/operations/alerts.yaml")]
    writeFileSync(join(folder, "drill.json"), JSON.stringify({ rule_files, evaluation_interval: "15s", tests }))
    const { status, stderr, stdout } = spawnSync("promtool", ["test", "rules", join(folder, "drill.json")], {
      encoding: "utf8"
    })
    const fired = (stdout + stderr).match(/\{alertname=.*?\}/g) ?? []
    expect(status === 0, stdout + stderr).toBe(fired.length === 0)
    return fired.map((labels) =>
      Object.fromEntries([...labels.matchAll(/(\w+)="(.*?)"/g)].map((pair) => pair.slice(1)))
    )
  })

const guarded = { circuitBreaker: {}, timeout: "2 seconds" } as const
const replicas = (bad: ReadonlyArray<string>) =>
  Effect.map(
    Balancer.make("search", { ...guarded, retry: {} }, { endpoints: ["a", "b", "c"] }),
    (search) => () =>
      Effect.replicateEffect(
        search.protect((name) => answer(bad.includes(name) ? 502 : 200), idempotent),
        3,
        { concurrency: 3 }
      )
  )

const critical = (policy: string, reason: string) => ({
  alertname: "CallersHurt",
  severity: "critical",
  policy,
  reason
})
const warning = (policy: string, reason: string) => ({
  alertname: "LastingTrouble",
  severity: "warning",
  policy,
  reason
})

const INCIDENTS: Record<string, [Drill, Record<string, string>]> = {
  "a hang": [{ begin: paying(() => Effect.never) }, critical("payments", "callsFailing")],
  "a hang under a caller's shorter deadline": [
    { begin: paying(() => Effect.never), headers: { "grpc-timeout": "2990m" } },
    critical("payments", "callsCutOff")
  ],
  "a hang in background work that no limit ends": [
    {
      begin: Effect.gen(function* () {
        const [feed, scope] = [yield* Policy.make("feed", { circuitBreaker: {} }), yield* Effect.scope]
        yield* Effect.forever(Effect.delay(Effect.forkIn(feed.protect(Effect.never), scope), 1000)).pipe(
          Effect.forkScoped
        )
        return yield* well
      })
    },
    warning("feed", "callsHanging")
  ],
  "an outage": [{ begin: paying(() => answer(502)) }, critical("payments", "circuitOpen")],
  "a partial failure": [
    { begin: paying((index) => answer(index % 4 ? 200 : 500)) },
    critical("payments", "callsFailing")
  ],
  "an expired key": [{ begin: paying(() => answer(401)) }, critical("payments", "callsUnauthorized")],
  "a retired API": [{ begin: paying(() => answer(410)) }, warning("payments", "callsRejected")],
  "a provider's quota": [
    { begin: paying((index) => answer(index % 3 ? 200 : 429)) },
    critical("payments", "callsFailing")
  ],
  "a quota of our own": [
    { begin: Effect.map(Policy.make("mail", { rateLimit: { limit: 1 } }), (mail) => () => mail.protect(answer(200))) },
    critical("mail", "callsRefused")
  ],
  "too few slots": [
    { begin: paying(() => Effect.sleep(2000)), settings: "timeout: 3s, bulkhead: { maxConcurrent: 2 }" },
    critical("payments", "callsRefused")
  ],
  "shedding for CPU": [{ begin: well, sheds: true }, critical("EventLoop", "requestsShed")],
  "failures that retries hide": [
    {
      begin: Effect.map(Policy.make("stock", { ...guarded, retry: {} }), (stock) => (index) => {
        let attempts = 0
        return stock.protect(
          Effect.suspend(() => answer(index % 3 === 0 && attempts++ === 0 ? 500 : 200)),
          idempotent
        )
      })
    },
    warning("stock", "attemptsFailing")
  ],
  "one bad replica": [{ begin: replicas(["b"]) }, { policy: "search", severity: "warning" }],
  "every replica down": [{ begin: replicas(["a", "b", "c"]) }, critical("search", "circuitOpen")],
  "one bad key": [
    {
      begin: Effect.map(
        KeyedPolicy.make("shops", guarded),
        (shops) => (index) => shops.protect(`shop-${index % 12}`, answer(index % 12 ? 200 : 401))
      )
    },
    critical("shops", "callsUnauthorized")
  ],
  "Redis lost": [
    {
      begin: Effect.suspend(() => {
        const redis = Layer.effect(Redis.Redis, Effect.fail("connection refused"))
        const fleet = Fleet.layer({ policies: [Payments], redis, prefix: "drill", expectedInstances: 2 })
        return Effect.andThen(Layer.build(fleet), well)
      })
    },
    warning("payments", "fleetDisconnected")
  ],
  "a bad edit to the settings": [
    { begin: Effect.tap(well, () => Effect.sync(() => (file.text = "resilience: { payments: { timeout: soon } }"))) },
    { alertname: "SettingsRejected", severity: "warning" }
  ]
}

const HARMLESS: Record<string, Drill> = {
  "a quiet night": { begin: well },
  "one deployment after another": { begin: paying(() => Effect.sleep(1500)), restartsEvery: 120 },
  "a few 404s": { begin: paying((index) => answer(index % 5 ? 200 : 404)) },
  "a failure now and then": { begin: paying((index) => answer(index % 50 ? 200 : 500)) },
  "an outage of 20 s": { begin: paying((index) => answer(index > 100 && index <= 140 ? 502 : 200)) },
  "an operator's order": {
    begin: Effect.tap(well, () => Payments.use((policy) => policy.circuit.force({ state: "Open", for: "7 minutes" })))
  },
  "an observing policy that would refuse every call": {
    begin: paying(() => Effect.sleep(1500)),
    settings: "observeOnly: true, timeout: 1s, bulkhead: { maxConcurrent: 1 }"
  }
}

for (const [name, [drill, expected]] of Object.entries(INCIDENTS)) {
  it.effect.runIf(hasPromtool)(`${name} raises an alert that names the instance, and has an entry in the runbook`, () =>
    Effect.map(alertsOf(drill), (alerts) => {
      expect(alerts).toContainEqual(expect.objectContaining({ ...expected, instance: INSTANCE }))
      if (expected.severity === "warning") expect(alerts.filter(({ severity }) => severity === "critical")).toEqual([])
      for (const { reason } of alerts) if (reason !== undefined) expect(page).toContain(`\n### ${reason}\n`)
    })
  )
}

for (const [name, drill] of Object.entries(HARMLESS)) {
  it.effect.runIf(hasPromtool)(`${name} raises no alert`, () =>
    Effect.map(alertsOf(drill), (alerts) => expect(alerts).toEqual([]))
  )
}
