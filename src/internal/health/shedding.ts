/** Requests that are shed for want of CPU reach no policy, so the process has a finding of its own for them. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Finding } from "../../Health.ts"
import type { Door } from "../model/Door.ts"
import { LEVELS } from "../model/priority.ts"
import { counterOf } from "../telemetry/metrics/counter.ts"
import { registerFindings } from "../telemetry/metrics/findings.ts"
import { Reporter } from "../telemetry/Reporter.ts"
import type { Symptoms } from "../telemetry/Symptoms.ts"
import { Timer } from "../time/Timer.ts"
import { degraded } from "./findings.ts"

const NAME = "EventLoop"

/** A process has one event loop, so health and the live page hear of it however the layers are put together. */
const watched = new Set<Symptoms>()

/** What is wrong with this process as a whole. */
export const instanceFindings = (): ReadonlyArray<Finding> =>
  [...watched].flatMap((symptoms) => degraded(NAME, symptoms.troubles()))

/** The same door, with the requests that it sheds counted, and a watch on their share for as long as the scope lasts. */
export const watchingDoor = Effect.fnUntraced(function* (door: Door): Effect.fn.Return<Door, never, Scope.Scope> {
  const context = yield* Effect.context<never>()
  const { symptoms } = new Reporter(NAME, context, Timer.of(context))
  const removeMetric = registerFindings(NAME, context, () => symptoms.troubles(), ["requestsShed"])
  const counters = LEVELS.map((priority) =>
    counterOf("requests_shed_total", "Requests refused because the event loop was overloaded", { priority })
  )
  // A series that first appears with its first count shows no increase.
  for (const counter of counters) counter.updateUnsafe(0, context)
  watched.add(symptoms)
  yield* Effect.addFinalizer(() => Effect.sync(() => (watched.delete(symptoms), removeMetric())))
  return {
    tryEnter: () => {
      const isAdmitted = door.tryEnter()
      if (isAdmitted) symptoms.count(undefined)
      return isAdmitted
    },
    wait: (rank, tenant) =>
      Effect.map(door.wait(rank, tenant), (isAdmitted) => {
        symptoms.count(isAdmitted ? undefined : "requestsShed")
        if (!isAdmitted) counters[rank]!.updateUnsafe(1, context)
        return isAdmitted
      })
  }
})
