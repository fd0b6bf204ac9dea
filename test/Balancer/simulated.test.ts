import { Effect } from "effect"
import { expect, it } from "vitest"
import { Simulation } from "../../src/testing/index.ts"
import { runScenario, SCENARIOS } from "../bench/balancing/dialogue.ts"
import { about, run } from "../bench/balancing/incidents.ts"

it.each(SCENARIOS.filter(({ rate, seconds }) => rate * seconds <= 4000))("meets its target in $name", (scenario) => {
  const target = { ...scenario.dialogue, ...scenario.goal }
  const { mean, successPercent } = runScenario(scenario, 1)
  expect(successPercent).toBeGreaterThanOrEqual(target.successPercent)
  expect(mean).toBeLessThanOrEqual(target.mean + 1e-6)
})

it("does not bring down the last replica with a dead one's calls", async () => {
  const incident = {
    name: "the other can take two thirds of the calls",
    replicas: 2,
    troubles: [{ state: "down" as const }],
    traffic: { rate: 200, idempotent: false },
    dependency: { latency: about(60), workers: 9 },
    seconds: 20,
    seed: 1
  }
  expect((await run(incident, "balancer")).successPercent).toBeGreaterThan(60)
})

it.each([1, 2, 3])("shares calls again within 10 s after all replicas timed out together (seed %i)", async (seed) => {
  const slow = { from: 3000, until: 7000, latency: 600 }
  const simulation = Simulation.run({
    policy: { retry: {}, circuitBreaker: {}, timeout: 300 },
    traffic: { rate: 20 },
    dependency: { latency: { p50: 20, p99: 24 } },
    replicas: ["a", "b", "c"].map((name) => ({ name, phases: [slow] })),
    phases: [{ name: "after", from: 17_000, until: 27_000 }],
    duration: 27_000,
    seed
  })
  const { replicas } = (await Effect.runPromise(simulation)).phases.after!
  expect(Math.min(...Object.values(replicas).map(({ sharePercent }) => sharePercent))).toBeGreaterThan(30)
})
