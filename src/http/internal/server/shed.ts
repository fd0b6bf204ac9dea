import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { CurrentDoor, type Door, LEVELS, workerLabel } from "../../../internal/kit.ts"

/** The context's door, if it has one, with the requests that it sheds counted. */
export const countingDoor = (context: Context.Context<never>): Door | undefined => {
  const door = Context.get(context, CurrentDoor)
  if (door === undefined) return undefined
  const counters = LEVELS.map((priority) =>
    Metric.counter("resilience_requests_shed_total", {
      description: "Requests refused because the event loop was overloaded",
      attributes: { priority, ...workerLabel() },
      incremental: true
    })
  )
  // A series that first appears with its first count shows no increase.
  for (const counter of counters) counter.updateUnsafe(0, context)
  return {
    tryEnter: () => door.tryEnter(),
    wait: (rank, tenant) =>
      Effect.map(door.wait(rank, tenant), (isAdmitted) => {
        if (isAdmitted) return true
        counters[rank]!.updateUnsafe(1, context)
        return false
      })
  }
}
