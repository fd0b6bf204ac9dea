/** The log lines for a policy's decisions. Names and reasons are quoted, so that none can forge a line. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Decision, Transition } from "../../Event.ts"
import { describeSymptom, endingWith } from "./Symptoms.ts"

type Of<Tag extends Decision["_tag"]> = Extract<Decision, { readonly _tag: Tag }>

/** Nothing for a decision that is made for each call, since an incident would flood the log with them. */
export const logOf = (decision: Decision, policy: string): Effect.Effect<void> | undefined => {
  switch (decision._tag) {
    case "StateChanged":
      return logTransition(decision, policy)
    case "Failing":
      return Effect.logWarning(
        `Policy ${JSON.stringify(policy)} is failing: ${describeSymptom("callsFailing", decision)}`
      )
    case "Recovered":
      return Effect.logInfo(`Policy ${JSON.stringify(policy)} is no longer failing`)
    case "Found":
      return decision.reason === "wouldAct"
        ? Effect.logInfo(`Policy ${JSON.stringify(policy)}: ${decision.message}`)
        : Effect.logWarning(`Trouble in ${JSON.stringify(policy)} (${decision.reason}): ${decision.message}`)
    case "Cleared":
      return Effect.logInfo(`No longer found in ${JSON.stringify(policy)}: ${decision.reason}`)
    case "Forced":
      return logOrder(decision, policy)
    case "Reset":
      return Effect.logInfo(`Circuit ${JSON.stringify(policy)} ${RESET[decision.by]}`)
    case "Rested":
      return Effect.logWarning(
        `${endpointOf(decision, policy)} is resting: it ${WORSE[decision.reason]} than its peers`
      )
    case "Returned":
      return Effect.logInfo(`${endpointOf(decision, policy)} is being brought back`)
    default:
      return undefined
  }
}

const WORSE: Record<Of<"Rested">["reason"], string> = { failures: "fails far more", slowness: "is far slower" }

const endpointOf = ({ key }: { readonly key: string }, policy: string): string =>
  `Endpoint ${JSON.stringify(key)} of ${JSON.stringify(policy)}`

const RESET: Record<Of<"Reset">["by"], string> = {
  hand: "was reset",
  fleet: "was reset from another instance",
  expiry: "is no longer forced: the order has expired"
}

const logTransition = (transition: Transition, policy: string): Effect.Effect<void> => {
  const { from, observeOnly, to } = transition
  const why = reasonFor(transition)
  const circuit = `Circuit ${JSON.stringify(policy)}${observeOnly ? " (only observed)" : ""}`
  const message = `${circuit}: ${from} -> ${to}${why === undefined ? "" : ` (${why})`}`
  return to === "Open" ? Effect.logWarning(message) : Effect.logInfo(message)
}

export const reasonFor = (transition: Transition): string | undefined => {
  const { badInARow, by, calls, failurePercent, failures, forced, from, lastError, slowCalls, slowPercent } = transition
  if (forced) return "forced"
  if (by !== "results") return { fleet: "by the fleet", order: "reset", time: undefined }[by]
  if (transition.to === "Closed" && calls === failures) return "a call succeeded"
  if (transition.to === "Closed") return `${calls - failures} of ${calls} trials succeeded`
  const what = from === "HalfOpen" ? "trials" : "attempts"
  const failed = `${failures} of ${calls} ${what} failed, ${Math.round(failurePercent)}%`
  const slow = slowCalls === 0 ? "" : `; ${slowCalls} slow, ${Math.round(slowPercent)}%`
  const run = badInARow > 1 ? `; ${badInARow} bad in a row` : ""
  return failed + slow + run + endingWith(lastError)
}

const logOrder = (order: Of<"Forced">, policy: string): Effect.Effect<void> => {
  const lasting = Duration.isFinite(order.for) ? `for ${Duration.format(order.for)}` : "until it is reset"
  const from = order.byFleet ? ", from another instance" : ""
  const reason = order.reason === undefined ? "" : `: ${JSON.stringify(order.reason)}`
  return Effect.logWarning(
    `Circuit ${JSON.stringify(policy)} is forced ${order.state.toLowerCase()} ${lasting}${from}${reason}`
  )
}
