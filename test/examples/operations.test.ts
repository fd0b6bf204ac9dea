// The alert rules, the dashboard and the manual, held against a real scrape.
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Effect, Layer } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import { spawnSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { parseAllDocuments } from "yaml"
import { Fallback, KeyedPolicy, Policy, Settings } from "../../src/index.ts"
import { everySection } from "../internal/telemetry/support.ts"
import { environment, fakeFile } from "../internal/settings/support.ts"
import { idempotent } from "../support.ts"

const operations = join(import.meta.dirname, "../../examples/operations")
const read = (file: string) => readFileSync(join(operations, file), "utf8")
const queries: Array<string> = JSON.parse(read("dashboard.json")).panels.flatMap(
  (panel: { targets: Array<{ expr: string }> }) => panel.targets.map(({ expr }) => expr)
)

const traffic = Effect.gen(function* () {
  const policy = yield* Policy.make('pay "ments"\n支払い\\', everySection)
  const keyed = yield* KeyedPolicy.make("hosts", everySection)
  yield* Fallback.orElse(policy.protect(Effect.fail("down"), idempotent), "cache", () => Effect.void)
  yield* keyed.protect('a"\n', Effect.sleep(3), idempotent)
  const settings = Settings.layer([], { file: 'C:\\my "settings".yaml', watch: true })
  yield* Layer.build(Layer.provide(settings, [fakeFile("resilience: {}").layer, environment({})]))
})

let scraped = ""

beforeAll(async () => {
  const server = HttpRouter.serve(PrometheusMetrics.layerHttp(), { disableLogger: true, disableListenLog: true })
  const loopback = NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })
  scraped = await Effect.gen(function* () {
    yield* traffic
    const { address } = yield* HttpServer.HttpServer
    return yield* Effect.promise(() =>
      fetch(`${HttpServer.formatAddress(address)}/metrics`).then((response) => response.text())
    )
  }).pipe(Effect.provide(Layer.provideMerge(server, loopback)), Effect.scoped, Effect.runPromise)
})

describe("every metric", () => {
  const namesIn = (text: string) => new Set(text.match(/\bresilience_\w+/g))

  it.each(["alerts.yaml", "alerts.test.yaml", "dashboard.json"])(
    "named in %s exists, with the label values asked for",
    (file) => {
      const selectors = [
        ...read(file)
          .replaceAll('\\"', '"')
          .matchAll(/\b(resilience_\w+)(?:\{(.*?)\})?/g)
      ]
      expect(selectors.length).toBeGreaterThan(5)
      for (const [selector, name, labels = ""] of selectors) {
        const pairs = [...labels.matchAll(/\b(state|to|reason|outcome|phase)!?=("\w+")/g)].map(
          ([, label, value]) => `${label}=${value}`
        )
        const exists = (line: string) => line.startsWith(`${name}{`) && pairs.every((pair) => line.includes(pair))
        expect(scraped.split("\n").some(exists), selector).toBe(true)
      }
    }
  )

  it("is in the manual", () => {
    const documented = namesIn(read("../../docs/reference.md"))
    const exported = namesIn(scraped.match(/^# TYPE .*/gm)!.join("\n"))
    expect([...exported].filter((name) => !documented.has(name))).toEqual([])
  })
})

it("each alert, and each finding that can raise one, has an entry in the runbook", () => {
  const entries = read("../../docs/operating.md")
    .match(/(?<=^### ).*/gm)!
    .map((entry) => entry.toLowerCase())
  const links = read("alerts.yaml").match(/(?<=runbook_url: docs\/operating.md#).*/g)!
  const reasons = scraped
    .match(/(?<=^resilience_finding_severity.*reason=")\w+/gm)!
    .filter((each) => each !== "wouldAct")
  const ofTheInstance = [
    "requestsShed",
    "checkFailed",
    "ingressSaturated",
    "tooManyOpenCircuits",
    "tooManySaturatedBulkheads"
  ]
  expect(new Set(entries)).toEqual(new Set([...links, ...reasons, ...ofTheInstance].map((each) => each.toLowerCase())))
})

it("kubernetes.yaml gives the guide's service its variables, its ports, its file and the time to drain", () => {
  const guide = read("../../docs/operating.md")
  const [settings, deployment] = parseAllDocuments(read("kubernetes.yaml")).map((document) => document.toJS())
  const { metadata, spec } = deployment.spec.template
  const [{ env, ports, readinessProbe, volumeMounts }] = spec.containers
  const values = Object.fromEntries(env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom]))
  const variables = guide.match(/(?<=(?:listen|Redacted)\("|process\.env\.)\w+/g)!
  expect(Object.keys(values)).toEqual(expect.arrayContaining(variables))
  expect(ports.map(({ containerPort }) => `${containerPort}`)).toEqual([values.PORT, values.INTERNAL_PORT])
  expect(metadata.annotations["prometheus.io/port"]).toBe(values.INTERNAL_PORT)
  expect(values.SETTINGS_FILE).toBe(`${volumeMounts[0].mountPath}/resilience.yaml`)
  expect(guide).toContain(settings.data["resilience.yaml"])
  const draining = Number(/withDraining\("(\d+) seconds/.exec(guide)![1])
  expect(draining).toBeGreaterThan(readinessProbe.periodSeconds * readinessProbe.failureThreshold)
  expect(spec.terminationGracePeriodSeconds).toBeGreaterThan(draining + 20)
})

describe("promtool", () => {
  const isMissing = spawnSync("promtool", ["--version"]).error !== undefined
  const check = (name: string, run: () => ReturnType<typeof promtool>) =>
    it(name, ({ skip }) => {
      skip(isMissing && process.env.CI === undefined, "promtool is not on the PATH; it comes with Prometheus")
      const { error, status, stderr, stdout } = run()
      expect(error).toBeUndefined()
      expect(status, stdout + stderr).toBe(0)
    })
  const promtool = (args: Array<string>, input = "") =>
    spawnSync("promtool", args, { cwd: operations, encoding: "utf8", input, timeout: 50_000 })

  check("accepts a real scrape", () => promtool(["check", "metrics"], scraped))

  check("passes the alert rules' tests", () => promtool(["test", "rules", "alerts.test.yaml"]))

  const withFile = (command: Array<string>, contents: object) => {
    const folder = mkdtempSync(join(tmpdir(), "dashboard-"))
    onTestFinished(() => rmSync(folder, { recursive: true }))
    writeFileSync(join(folder, "file.json"), JSON.stringify(contents))
    return promtool([...command, join(folder, "file.json")])
  }

  check("parses the dashboard's queries", () => {
    const rules = queries.map((query, index) => ({
      record: `query${index}`,
      expr: query.replaceAll("$__rate_interval", "1m")
    }))
    return withFile(["check", "rules"], { groups: [{ name: "dashboard", rules }] })
  })

  check("finds a fleet's ceiling once on the dashboard, and that of separate instances added up", () => {
    const expr = queries.find((query) => /^sum.*max_concurrent/.test(query))!.replace(/\$job|\$policy/g, ".*")
    const series = (policy: string, instances: number) =>
      ["a", "b", "c"].flatMap((instance) => [
        { series: `resilience_bulkhead_max_concurrent{policy="${policy}",instance="${instance}"}`, values: "30" },
        { series: `resilience_fleet_instances{policy="${policy}",instance="${instance}"}`, values: `${instances}` }
      ])
    const expected = [
      { labels: '{policy="shared"}', value: 30 },
      { labels: '{policy="own"}', value: 90 }
    ]
    const test = {
      interval: "15s",
      input_series: [...series("shared", 3), ...series("own", 0)],
      promql_expr_test: [{ expr, eval_time: "0s", exp_samples: expected }]
    }
    return withFile(["test", "rules"], { tests: [test] })
  })
})
