import { expect, it } from "vitest"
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
