import * as ByteSize from "effect/ByteSize"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import {
  callback,
  converted,
  decodeOrThrow,
  Flag,
  integer,
  leaf,
  type Option as OptionOf,
  optional,
  PositiveDuration,
  Struct,
  Text,
  withDefault
} from "../../../internal/kit.ts"
import type { Classify } from "../../../Options.ts"
import type { KeyedOptions, RequestOptions } from "../../ResilientClient.ts"

const isSize = (input: unknown): boolean =>
  Option.exists(ByteSize.fromInput(input as ByteSize.Input), (size) => size > 0)

/** Decodes to bytes. */
const Size = converted(leaf<ByteSize.Input>({ kind: "code" }, 'a size above zero, such as "32 MiB"', isSize), (size) =>
  Number(ByteSize.fromInputUnsafe(size))
)

export const MaxBodySize = withDefault(Size, "32 MiB")

const Classifier = optional(callback<Classify<HttpClientResponse>>())

/** A request gives these as plain values, so the message shows what a client takes instead. */
const ofRequest = <F>(expected: string): OptionOf<F> =>
  leaf({ kind: "code" }, expected, (input) => typeof input === "function")

const ClientSchema = Struct({
  serverDeduplicates: withDefault(Flag, false),
  maxBodySize: MaxBodySize,
  sendDeadline: withDefault(Flag, true),
  sendPriority: withDefault(Flag, true),
  wait: withDefault(Flag, false),
  // A plain `true` would vouch for every write that the client will ever send.
  idempotent: optional(
    ofRequest<(request: HttpClientRequest) => boolean | undefined>(
      'a function that picks the requests that are safe to send twice, such as ({ url }) => url.endsWith("/search")'
    )
  ),
  classify: Classifier,
  cost: optional(
    ofRequest<(request: HttpClientRequest, body: string) => number>("a function of the request, such as () => 5")
  ),
  actualCost: optional(callback<(response: HttpClientResponse, body: string) => number | undefined>()),
  baseUrl: optional(Text),
  streaming: withDefault(Flag, false)
})

const KeyedSchema = Struct({
  ...ClientSchema.fields,
  key: optional(callback<(request: HttpClientRequest) => string>())
})

/** No defaults: what a request leaves out is the client's to say. */
const RequestSchema = Struct({
  serverDeduplicates: optional(Flag),
  maxBodySize: optional(Size),
  sendDeadline: optional(Flag),
  sendPriority: optional(Flag),
  wait: optional(Flag),
  classify: Classifier,
  idempotent: optional(Flag),
  hedge: optional(Flag),
  cost: optional(integer(0)),
  timeout: optional(PositiveDuration)
})

export type ClientConfig = typeof KeyedSchema.Type
type Overrides = typeof RequestSchema.Type

/** The client's options, with the request's own laid over them. */
export type RequestConfig = Omit<ClientConfig, ByRequest> &
  Omit<Overrides, keyof ClientConfig> &
  Pick<ClientConfig | Overrides, ByRequest>

/** A client gives these as functions of the request, and a request as plain values. */
type ByRequest = "idempotent" | "cost"

export const clientConfig = (policy: string, isKeyed: boolean, options: KeyedOptions): ClientConfig =>
  decodeOrThrow<ClientConfig>(policy, isKeyed ? KeyedSchema : ClientSchema, options)

const NO_OVERRIDES: Overrides = {}

/** Holds no `undefined`, so that it can be laid over a client's options. */
export const CurrentOverrides = Context.Reference<Overrides>("effect-resilience/RequestOptions", {
  defaultValue: () => NO_OVERRIDES
})

export const withOverrides = (config: ClientConfig, caller: Fiber.Fiber<unknown, unknown>): RequestConfig => {
  const overrides = caller.getRef(CurrentOverrides)
  return overrides === NO_OVERRIDES ? config : Object.assign({}, config, overrides)
}

export const overriding = <A, E, R>(self: Effect.Effect<A, E, R>, options: RequestOptions): Effect.Effect<A, E, R> =>
  Effect.updateService(self, CurrentOverrides, (outer) => {
    const given = Object.entries(decodeOrThrow("ResilientClient.withRequestOptions", RequestSchema, options))
    return { ...outer, ...Object.fromEntries(given.filter(([, value]) => value !== undefined)) }
  })
