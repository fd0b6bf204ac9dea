import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Incident, type Scenario, Simulation } from "../../../src/testing/index.ts"
import { scenario, simulate } from "../support.ts"

/** front calls middle, which calls back. */
const chain = (policy: Scenario.PolicyInput, each: object, back: object, call: object = {}) => ({
  policy,
  dependency: { name: "front", latency: 5, calls: [{ service: "middle", policy }], ...each },
  services: [
    { name: "middle", latency: 7, calls: [{ service: "back", policy, ...call }], ...each },
    { name: "back", latency: 11, ...back }
  ]
})
const sent = ({ services, totals }) => [totals.sent, services.middle.totals.sent, services.back.totals.sent]
const retry = { backoff: { base: 1 }, budget: false } as const
const hang = Incident.hang({ from: 2000, until: 6000 })

it("adds up the times of a chain, and reports each service", async () => {
  const report = await simulate(chain({}, {}, {}))
  expect(report).toMatchObject({ dependency: "front", totals: { successPercent: 100, latency: { p50: 23, max: 23 } } })
  expect(report.services!.middle!.totals).toMatchObject({ offered: 1000, latency: { max: 18 } })
  expect(sent(report)).toEqual([1000, 1000, 1000])
  expect(await simulate(chain({}, {}, {}))).toEqual(report)
})

it("multiplies retries along a chain, unless each server says that it has given up", async () => {
  const down = { errorPercent: 100 }
  expect(sent(await simulate(chain({ retry }, {}, down)))).toEqual([3000, 9000, 27_000])
  expect(sent(await simulate(chain({ retry }, { ingress: {} }, down)))).toEqual([1000, 1000, 3000])
})

it("lets a hang at the back take the workers at the front, unless a policy stops it", async () => {
  const run = (policy: Scenario.PolicyInput) =>
    simulate({
      ...chain(policy, { workers: 20 }, { phases: hang }, { percent: 25 }),
      policy: {},
      traffic: { rate: 100, deadline: 500 }
    })
  const [bare, guarded] = [await run({}), await run({ timeout: 100, circuitBreaker: {} })]
  expect(bare.incidents).toMatchObject([{ name: "hang", where: "back", timeToDetect: undefined }])
  expect(bare.phases.hang!.successPercent).toBeLessThan(30)
  expect(bare.phases.hang!.concurrency.dependency.max).toBeGreaterThan(250)
  expect(guarded.phases.hang!.successPercent).toBeGreaterThan(70)
  expect(guarded.phases.hang!.concurrency.dependency.max).toBeLessThan(20)
  expect(guarded.services!.back!.circuits).toEqual(["from middle"])
  expect(guarded.timeToDetect).toBeLessThan(1500)
})

it.each([{}, { ingress: {} }])("has a retry need the services that the first try did, with %j", async (each) => {
  const failed = async (policy: Scenario.PolicyInput) =>
    (await simulate({ ...chain({}, each, { errorPercent: 100 }, { percent: 25 }), policy })).totals.errors
      .DependencyError
  expect([await failed({}), await failed({ retry })]).toEqual([250, 250])
})

it("goes on past a call that has a fallback, and repeats none that is not idempotent", async () => {
  const report = await simulate(chain({ retry }, {}, { errorPercent: 100 }, { fallback: true, idempotent: false }))
  expect(report.totals.successPercent).toBe(100)
  expect(report.services!.back!.totals).toMatchObject({ fallbacks: 1000, sent: 1000 })
})

it.each([
  [{}, 400],
  [{ abandoned: "drop" }, 5],
  [{ ingress: {} }, 5]
])("with %j, leaves up to %i requests at the back for callers who have gone", async (each, most) => {
  const conditions = chain({}, each, { phases: hang, abandoned: "drop" })
  const { services } = await simulate({ ...conditions, policy: { timeout: 58 } })
  expect(services!.back!.totals.concurrency.dependency.max).toBeCloseTo(most, -1)
})

it("has an ingress refuse with a 503, and pass a deadline on", async () => {
  const ingress = { bulkhead: { maxConcurrent: 1 } }
  const { totals } = await simulate({ dependency: { latency: 15, ingress } })
  expect(totals).toMatchObject({ sent: 1000, refused: 500, errors: { DependencyError: 500 } })

  // With 50 ms left, a retry that would begin after 100 ms is not waited for.
  const slowRetry = { retry: { backoff: { base: 100, jitter: "none" }, budget: false } } as const
  const waited = async (each: object) =>
    (await simulate({ ...chain(slowRetry, each, { errorPercent: 100 }), policy: { deadline: 50 } })).totals.latency.max
  expect([await waited({}), await waited({ ingress: {} })]).toEqual([50, 23])
})

it("shares a service between two callers, and balances over its replicas", async () => {
  const calls = [{ service: "store", policy: { retry: {} } }]
  const report = await simulate({
    dependency: { latency: 1, calls: [{ service: "a" }, { service: "b" }] },
    services: [
      { name: "a", latency: 1, calls },
      { name: "b", latency: 1, calls },
      {
        name: "store",
        latency: 1,
        replicas: [{ name: "x" }, { name: "y", phases: Incident.crash({ from: 2000, until: 6000 }) }]
      }
    ]
  })
  expect(report.services!.store!.totals.offered).toBe(2000)
  expect(report.services!.store!.phases.crash!.replicas.y!.sharePercent).toBeLessThan(5)
  expect(report).toMatchObject({ totals: { successPercent: 100 }, incidents: [{ where: "y of store" }] })
})

it("fails the requests that are waiting for others when their own server goes down", async () => {
  const conditions = chain({}, {}, { phases: hang, abandoned: "drop" })
  const { phases, services } = await simulate({ ...conditions, phases: Incident.crash({ from: 3000, until: 4000 }) })
  expect(phases.hang!.errors.DependencyError).toBe(200)
  expect(services!.middle!.totals.errors.Interrupted).toBeGreaterThan(95)
})

it("warns of an inner policy that only observes", async () => {
  const { warnings } = await simulate(chain({}, {}, {}, { policy: { timeout: 1, observeOnly: true } }))
  expect(warnings).toEqual(['Policy "from middle" only observes, so it protected nothing in this run.'])
})

it("dies of a defect in an inner policy's callback", async () => {
  const classify = () => {
    throw new Error("a bug")
  }
  await expect(simulate({ ...chain({ classify }, {}, {}), policy: {} })).rejects.toThrow("a bug")
})

const service = (name: string, ...calls: Array<string>) => ({
  name,
  latency: 1,
  calls: calls.map((service) => ({ service }))
})

it.effect.each([
  [[], 'dependency.calls.0.service: no service is named "a"'],
  [[service("a", "b"), service("b", "a")], "services.1.calls.0.service: a circle: front calls a calls b calls a"],
  [[service("a"), service("a")], "services.1.name: another service has this name"],
  [[service("a"), service("b")], 'services.1.name: no request reaches "b"'],
  [[{ name: "a" }], "services.0.latency: missing"],
  [[{ ...service("a"), worker: 1 }], "services.0.worker: unknown option"],
  [[{ ...service("a"), calls: ["b"] }], "services.0.calls.0: expected an object"],
  [[{ ...service("a"), phases: [{ from: "1 hour" }] }], "services.0.phases.0.from: expected a time before the end"],
  [[{ ...service("a"), phases: [{ from: 0, rate: 1 }] }], "a rate belongs in the scenario's phases"],
  [[{ ...service("a"), ingress: { timeout: -1 } }], "ingress of a"],
  ["a", "services: expected a list of at most 20 services"]
])("refuses the services %j", ([services, message]) =>
  Effect.map(Effect.flip(Simulation.run(scenario({ dependency: service("front", "a"), services } as never))), (error) =>
    expect(error.message).toContain(message)
  )
)
