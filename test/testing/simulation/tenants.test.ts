import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Report, type Scenario, Simulation } from "../../../src/testing/index.ts"

/** The policy lets 500 calls a second through. The import asks for three times that, and the usual calls for a fifth. */
const run = (usual: Scenario.Traffic["tenant"], noisy: Scenario.Kind["tenant"], rate = 100) =>
  Simulation.run({
    policy: { rateLimit: { limit: 500, burst: 50 } },
    duration: 5000,
    traffic: { rate, tenant: usual },
    kinds: [{ name: "import", rate: 1500, tenant: noisy }],
    dependency: { latency: 20 }
  })

it.effect("shows what tenants change, on the same calls", () =>
  Effect.gen(function* () {
    const [without, shared] = [yield* run(undefined, undefined), yield* run({ name: "shops", count: 20 }, "acme")]
    expect(without.totals.byTenant).toEqual({})
    expect(without.totals.byKind.usual!.successPercent).toBeLessThan(50)
    expect(shared.totals.byTenant.shops!.offered).toBe(without.totals.byKind.usual!.offered)
    expect(shared.totals.byTenant.shops!.successPercent).toBeGreaterThan(95)
    expect(shared.timeline[20]!.byTenant.acme!.errors.RateLimited).toBeGreaterThan(50)
    expect(Report.toTable(shared)).toMatch(/Succeeded, acme as a tenant +\| +2\d/)
  })
)

it.effect("gives a share to each tenant of a crowd, by its weight", () =>
  Effect.gen(function* () {
    for (const usual of [{ weight: 3 }, { count: 3 }]) {
      const { byTenant, successes } = (yield* run({ name: "big", ...usual }, "small", 1500)).totals
      expect(byTenant.big!.successes / successes).toBeCloseTo(0.75, 1)
    }
  })
)

it.effect("leaves out calls with no tenant, and gives a kind the traffic's", () =>
  Effect.gen(function* () {
    const some = (yield* run(undefined, "__proto__")).totals
    expect(Object.entries(some.byTenant)).toEqual([["__proto__", some.byKind.import]])
    const all = (yield* run("acme", undefined)).totals
    expect(all.byTenant.acme!.offered).toBe(all.offered)
  })
)

it.effect.each([
  ["", "traffic.tenant: expected"],
  [{ name: "a", weight: 0 }, "traffic.tenant.weight: expected"],
  [{ name: "a", count: 0 }, "traffic.tenant.count: expected"]
] as const)("refuses the tenant %j", ([tenant, message]) =>
  Effect.map(Effect.flip(run(tenant, "b")), (error) => expect(error.message).toContain(message))
)
