import * as Duration from "effect/Duration"
import type { Decision } from "../../../Event.ts"
import { describeSymptom, reasonFor } from "../../../internal/kit.ts"

/** An open circuit fails its trials every few seconds. Only the latest such event is worth keeping. */
export const STILL_OPEN = "Circuit still open"

const RESET = { hand: "Reset", fleet: "Reset from another instance", expiry: "The order has expired" }

/** Nothing for a decision that is made for each call: the charts count those. */
export const describeEvent = (decision: Decision): string | undefined => {
  switch (decision._tag) {
    case "StateChanged": {
      const { by, from, to } = decision
      // An order has an event of its own, and trials are told of by how they end.
      if (by === "order" || to === "HalfOpen") return undefined
      const reason = reasonFor(decision)
      const change = to === "Closed" ? "Circuit closed" : from === "HalfOpen" ? STILL_OPEN : "Circuit opened"
      return change + (reason === undefined ? "" : `: ${reason}`)
    }
    case "Failing":
      return describeSymptom("callsFailing", decision)
    case "Recovered":
      return "No longer failing"
    case "Found":
      return decision.message
    case "Cleared":
      return `Over: ${decision.reason}`
    case "Forced": {
      const lasting = Duration.isFinite(decision.for) ? `for ${Duration.format(decision.for)}` : "until it is reset"
      const from = decision.byFleet ? ", from another instance" : ""
      return `Forced ${decision.state.toLowerCase()} ${lasting}${from}${decision.reason ? `: ${decision.reason}` : ""}`
    }
    case "Reset":
      return RESET[decision.by]
    case "Rested":
      return `Resting, for its ${decision.reason}`
    case "Returned":
      return "Being brought back"
    case "Reconfigured": {
      const changes = decision.changes.map(({ from, option, to }) => `${option} ${from ?? "unset"} → ${to ?? "unset"}`)
      return changes.length === 0 ? undefined : `Settings changed: ${changes.join(", ")}`
    }
    default:
      return undefined
  }
}
