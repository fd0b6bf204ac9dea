/** What a team needs from a running service to choose its numbers: a policy's recording, and the advice on it. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { coreOf, show } from "../../../internal/kit.ts"
import type { Any } from "../../../Policy.ts"
import * as Sizing from "../../../Sizing.ts"
import * as Traffic from "../../../Traffic.ts"

type Answer = Effect.Effect<HttpServerResponse.HttpServerResponse>

/** As a settings file writes them, so that they can be pasted into one. */
const withUnits = (value: unknown): unknown =>
  Duration.isDuration(value) ? `${Number(Duration.toMillis(value).toFixed(1))}ms` : value

/** Starts the recorders, if `record` is set. Gives the handlers of `GET recording` and `GET advice`. */
export const recordings = Effect.fnUntraced(function* (
  policies: ReadonlyArray<Any>,
  record: boolean,
  headers: Record<string, string>
) {
  const recorders = record ? yield* Effect.forEach(policies, (policy) => Traffic.record(policy)) : []
  const json = (status: number, body: object): HttpServerResponse.HttpServerResponse => {
    // A duration turns itself into JSON before a replacer sees it, so the value is read from its holder.
    const text = JSON.stringify(body, function (this: Record<string, unknown>, key) {
      return withUnits(this[key])
    })
    return HttpServerResponse.text(text, { status, headers, contentType: "application/json" })
  }
  const refuse = (status: number, message: string): Answer => Effect.succeed(json(status, { message }))
  const ofPolicy =
    (answer: (policy: Any, index: number) => Effect.Effect<object> | string) =>
    ({ url }: HttpServerRequest): Answer => {
      const name = new URLSearchParams(/\?.*/.exec(url)?.[0]).get("policy")
      const index = policies.findIndex((policy) => policy.name === name)
      const known = policies.map((policy) => show(policy.name)).join(", ")
      if (index < 0) return refuse(name === null ? 400 : 404, `Add ?policy= with one of ${known}.`)
      const body = answer(policies[index]!, index)
      return typeof body === "string" ? refuse(404, body) : Effect.map(body, (body) => json(200, body))
    }
  return {
    recording: ofPolicy(
      (_, index) => recorders[index]?.recording ?? "Nothing is recorded: give LivePage record: true."
    ),
    advice: ofPolicy((policy) =>
      coreOf(policy) ? Sizing.advise(policy) : "A keyed policy or a balancer has no one rate or latency to advise on."
    )
  }
})
