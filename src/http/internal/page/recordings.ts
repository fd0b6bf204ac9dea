/** What a team needs from a running service to choose its numbers: a policy's recording, and the advice on it. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { coreOf, show } from "../../../internal/kit.ts"
import type { Any } from "../../../Policy.ts"
import * as Sizing from "../../../Sizing.ts"
import * as Traffic from "../../../Traffic.ts"
import { type Answer, json, queryOf, say } from "./answers.ts"

/** As a settings file writes them, so that they can be pasted into one. */
const withUnits = (value: unknown): unknown => {
  if (Duration.isDuration(value)) return `${Number(Duration.toMillis(value).toFixed(1))}ms`
  return Predicate.isObject(value) ? Record.map(value, withUnits) : value
}

/** Starts the recorders, if `record` is set. Gives the handlers of `GET recording` and `GET advice`. */
export const recordings = Effect.fnUntraced(function* (policies: ReadonlyArray<Any>, record: boolean) {
  const recorders = record ? yield* Effect.forEach(policies, (policy) => Traffic.record(policy)) : []
  const ofPolicy =
    (answer: (policy: Any, index: number) => Effect.Effect<unknown> | string) =>
    (request: HttpServerRequest): Answer => {
      const name = queryOf(request).get("policy")
      const index = policies.findIndex((policy) => policy.name === name)
      const known = policies.map((policy) => show(policy.name)).join(", ")
      if (index < 0) return say(name === null ? 400 : 404, `Add ?policy= with one of ${known}.`)
      const body = answer(policies[index]!, index)
      return typeof body === "string" ? say(404, body) : Effect.map(body, json)
    }
  return {
    recording: ofPolicy(
      (_, index) => recorders[index]?.recording ?? "Nothing is recorded: give LivePage record: true."
    ),
    advice: ofPolicy((policy) =>
      coreOf(policy)
        ? Effect.map(Sizing.advise(policy), withUnits)
        : "A keyed policy or a balancer has no one rate or latency to advise on."
    )
  }
})
