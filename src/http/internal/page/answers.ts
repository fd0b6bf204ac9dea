/** What all the page's routes share. */
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"

export type Answer = Effect.Effect<HttpServerResponse.HttpServerResponse>

export const headers = { "cache-control": "no-store", "x-content-type-options": "nosniff" }

export const json = (body: unknown): HttpServerResponse.HttpServerResponse =>
  HttpServerResponse.jsonUnsafe(body, { headers })

export const say = (status: number, message: string): Answer => {
  const challenge = status === 401 && { "www-authenticate": "Bearer" }
  return Effect.succeed(HttpServerResponse.jsonUnsafe({ message }, { status, headers: { ...headers, ...challenge } }))
}

export const queryOf = ({ url }: HttpServerRequest): URLSearchParams => new URLSearchParams(/\?.*/.exec(url)?.[0])
