/** Builds a graph's services, and has each server make its calls to the others. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Priority from "../../../../Priority.ts"
import { seeded } from "../../random.ts"
import { type Building, client } from "../client.ts"
import { type Send, World } from "../World.ts"
import type { Edge, Graph } from "./graph.ts"
import { behindIngress, failureFor } from "./ingress.ts"

/** Decided once for each of the scenario's calls, so that a retry needs the same services as the first try. */
const Unneeded = Context.Reference<ReadonlySet<Edge>>("effect-resilience/testing/Unneeded", {
  defaultValue: () => new Set()
})

/** Gives what to put around each client of the dependency. */
export const connect = Effect.fnUntraced(function* (graph: Graph, main: World): Building<(client: Send) => Send> {
  const { scenario, time } = main
  const worlds = new Map([[main.service.name, main]])
  for (const service of graph.slice(1)) {
    const world = new World({ ...scenario, seed: `${scenario.seed} ${service.name}` }, service, time)
    worlds.set(service.name, world)
    main.journal.services.set(service.name, world.journal)
  }

  for (const world of worlds.values()) {
    const { calls, ingress } = world.service
    if (calls.length === 0 && ingress === undefined) continue
    for (const server of world.servers) {
      const sends = yield* Effect.forEach(calls, (edge) => caller(edge, worlds.get(edge.service)!))
      // A defect is noted here, since the request's caller may have gone.
      const callAll: Send = (kind) =>
        Effect.forEach(sends, (send) => send(kind), { discard: true }).pipe(
          Effect.tapCauseIf(Cause.hasDies, (cause) =>
            Effect.sync(() => (main.defect ??= Exit.die(Cause.squash(cause))))
          )
        )
      const plain: Send = (kind) =>
        Unneeded.use((unneeded) => {
          const calls = Effect.mapError(callAll(kind), () => failureFor(undefined))
          return server.handle(kind, () => world.fork(Effect.provideService(calls, Unneeded, unneeded)))
        })
      server.take = ingress ? yield* behindIngress(ingress, world, server, callAll) : plain
    }
  }

  const optional = graph.flatMap(({ calls }) => calls).filter(({ percent }) => percent < 100)
  if (optional.length === 0) return (client) => client
  const random = seeded(scenario.seed, "needs")
  let made = 0
  // Steady traffic needs a service at even intervals.
  const roll = (percent: number): number =>
    scenario.traffic.arrivals === "steady" ? (made * percent) % 100 : random() * 100
  const draw = Effect.sync(() => (made++, new Set(optional.filter(({ percent }) => roll(percent) >= percent))))
  return (client) => (kind) => Effect.provideServiceEffect(client(kind), Unneeded, draw)
})

/** One server's calls to one service. They are noted in that service's journal. */
const caller = Effect.fnUntraced(function* (edge: Edge, world: World): Building<Send> {
  const { fallback, idempotent, policies } = edge
  const { journal } = world
  const send = yield* client(policies, world)
  return ({ name }) => {
    // What a kind says of its latency and its errors is about the dependency alone.
    const kind = { name, idempotent }
    return Effect.flatMap(Effect.all([Priority.current, Unneeded]), ([level, unneeded]) => {
      if (unneeded.has(edge)) return Effect.void
      const call = journal.begin(level, name)
      const noted = Effect.onExit(send(kind), (exit) =>
        Effect.sync(() => journal.end(call, exit, fallback && Exit.hasFails(exit)))
      )
      return fallback ? Effect.catch(noted, () => Effect.void) : noted
    })
  }
})
