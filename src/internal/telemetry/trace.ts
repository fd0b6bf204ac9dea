import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import type * as Tracer from "effect/Tracer"
import type { Decision } from "../../Event.ts"
import { describeError } from "../model/errorTag.ts"

/** Effect keeps all of a span's events until it ends, and a span around a worker's loop never does. */
const EVENTS_PER_SPAN = 128

const eventCounts = new WeakMap<Tracer.Span, number>()

/** Adds a decision to a span as an event, and as attributes that a trace search can find. */
export const trace = (span: Tracer.Span, decision: Decision, policy: string, clock: Clock.Clock): void => {
  const attributes = attributesOf(decision, policy)
  for (const name in attributes) span.attribute(name, attributes[name])
  const count = (eventCounts.get(span) ?? 0) + 1
  eventCounts.set(span, count)
  if (count > EVENTS_PER_SPAN) span.attribute("resilience.dropped_events", count - EVENTS_PER_SPAN)
  else span.event(`resilience.${decision._tag}`, clock.currentTimeNanosUnsafe(), attributes)
}

/** Each kind of decision names its own policy, since several policies can decide things in one span. */
const attributesOf = (decision: Decision, policy: string): Record<string, unknown> => {
  switch (decision._tag) {
    case "Refused":
      return { "resilience.refusal.policy": policy, "resilience.refusal.reason": decision.error._tag }
    case "TimedOut":
      return { "resilience.timeout.policy": policy, "resilience.timeout.phase": decision.error.phase }
    case "StateChanged":
      return { "resilience.circuit.policy": policy, "resilience.circuit.state": decision.to }
    case "Retried":
      return {
        "resilience.retry.policy": policy,
        "resilience.retry.attempt": decision.attempt,
        "resilience.retry.delay_ms": Duration.toMillis(decision.delay),
        "resilience.retry.error": describeError(decision.error) ?? "untagged"
      }
    case "RetrySkipped":
      return { "resilience.retry_skipped.policy": policy, "resilience.retry_skipped.reason": decision.reason }
    case "Hedged":
      return { "resilience.hedge.policy": policy, "resilience.hedge.attempt": decision.attempt }
    case "HedgeWon":
      return { "resilience.hedge_won.policy": policy, "resilience.hedge_won.attempt": decision.attempt }
    default:
      return {}
  }
}
