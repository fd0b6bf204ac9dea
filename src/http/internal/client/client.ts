import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import { isUnavailable } from "../../../Errors.ts"
import type { Any } from "../../../Policy.ts"
import type { KeyedOptions } from "../../ResilientClient.ts"
import { transportError } from "./clientErrors.ts"
import type { Answer, AnyClient } from "./Exchange.ts"
import { Redirects } from "./redirects.ts"
import { Sender } from "./Sender.ts"
import { ClientTrip } from "./Trip.ts"

/** Like `HttpClient.transform`, this leaves `preprocess` outside, so it sees each request as it will be sent. */
export const protectClient = <E, R>(
  policy: Any,
  inner: HttpClient.HttpClient.With<E, R>,
  options: KeyedOptions = {},
  isScoped = true
): AnyClient => {
  const sender = new Sender(policy, options, isScoped)
  const { baseUrl } = sender.config
  const client = (
    baseUrl && !sender.isBalanced ? HttpClient.mapRequest(inner, HttpClientRequest.prependUrl(baseUrl)) : inner
  ) as AnyClient
  const newTrip = (): ClientTrip => new ClientTrip(client)
  const redirects = new Redirects()
  const send = (request: HttpClientRequest.HttpClientRequest): Answer =>
    Effect.withFiber((caller) => redirects.mind(sender.send(request, caller, newTrip), request, caller))

  return HttpClient.makeWith(Effect.flatMap(send), (request) => redirects.noteStart(client.preprocess(request)))
}

/** A protected client with the type of any other: it needs no `Scope`, and fails only with `HttpClientError`. */
export const plainClient = (
  policy: Any,
  inner: HttpClient.HttpClient,
  options: KeyedOptions = {}
): HttpClient.HttpClient =>
  HttpClient.transform(
    protectClient(policy, inner, { ...options, streaming: options.streaming ?? true }, false),
    (answer, request) =>
      Effect.mapError(answer, (error) => (isUnavailable(error) ? transportError(request, error) : error))
  ) as HttpClient.HttpClient.With<unknown, unknown> & HttpClient.HttpClient
