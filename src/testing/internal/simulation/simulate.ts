import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { InvalidOptions } from "../../../Errors.ts"
import { ScenarioError } from "../../Scenario.ts"
import { LONGEST_RUN, MOST_REQUESTS } from "../limits.ts"
import type { Journal } from "../report/Journal.ts"
import { client } from "./client.ts"
import { connect } from "./graph/connect.ts"
import type { Graph } from "./graph/graph.ts"
import type { ScenarioConfig } from "./options.ts"
import type { NamedOptions } from "./policies.ts"
import type { Playback } from "./replay/Playback.ts"
import { startTraffic } from "./traffic.ts"
import { World } from "./World.ts"

/** Between turns of the real event loop, which keep a run interruptible. */
const STEPS_A_TURN = 10_000

export const simulate = Effect.fnUntraced(function* (
  policies: ReadonlyArray<NamedOptions>,
  scenario: ScenarioConfig,
  graph: Graph,
  playback?: Playback
): Effect.fn.Return<Journal, ScenarioError | InvalidOptions> {
  const world = new World(scenario, graph[0]!)
  const { journal, time } = world
  if (playback) world.servers[0]!.take = playback.dependencyIn(world)

  // The scope is never closed: nothing outside this function refers to anything in it.
  const clients = Effect.replicateEffect(client(policies, world), scenario.traffic.instances)
  const build = Effect.zipWith(connect(graph, world), clients, (connected, clients) => clients.map(connected))
  const building = world.fork(Scope.provide(build, Scope.makeUnsafe()))
  time.flush()
  startTraffic(world, yield* building.pollUnsafe()!, playback)

  for (let steps = 1; !world.isOver; steps++) {
    if (!time.step() || time.now > scenario.duration + LONGEST_RUN) return yield* neverEnds(journal.callers.value)
    if (world.defect !== undefined) return yield* world.defect
    if (journal.size > MOST_REQUESTS) return yield* tooManyRequests()
    if (steps % STEPS_A_TURN === 0) yield* Effect.yieldNow
  }
  return journal
})

const neverEnds = (calls: number): ScenarioError =>
  new ScenarioError({
    reason: "neverEnds",
    message: `The scenario cannot finish: ${calls} calls would still be waiting a day after the traffic ends. End the hang with "until", or give the policy a timeout or the traffic a deadline. A policy's schedule must not wait for a promise or real I/O.`
  })

const tooManyRequests = (): ScenarioError =>
  new ScenarioError({
    reason: "tooLarge",
    message: `The policy sent more than ${MOST_REQUESTS} requests, the most that a simulation takes. Shorten the scenario, or bound the retries.`
  })
