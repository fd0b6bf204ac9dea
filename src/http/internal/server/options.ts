/** The options that every kind of server takes. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { type RateLimiter, TypeId as LimiterTypeId } from "effect/persistence/RateLimiter"
import * as Predicate from "effect/Predicate"
import { InvalidOptions } from "../../../Errors.ts"
import {
  accepts,
  callback,
  either,
  FinitePositiveDuration,
  Flag,
  integer,
  leaf,
  optional,
  PositiveDuration,
  SourceSchema,
  Struct,
  Text,
  withDefault
} from "../../../internal/kit.ts"
import type { Level } from "../../../Priority.ts"
import type { Identify } from "./caller.ts"

const isLimit = accepts(integer(0, 1e12))

const SharedQuotaSchema = Struct({
  limiter: leaf<RateLimiter | Context.Key<never, RateLimiter>>(
    { kind: "code" },
    "Effect's RateLimiter, or its service",
    (input) => Context.isKey(input) || Predicate.hasProperty(input, LimiterTypeId)
  ),
  limit: leaf<number | ((tenant: string) => number)>(
    { kind: "code" },
    "a whole number, or a function from a tenant to one",
    (input) => Predicate.isFunction(input) || isLimit(input)
  ),
  per: withDefault(FinitePositiveDuration, "1 second"),
  name: withDefault(Text, "quota")
})

export type SharedQuotaConfig = typeof SharedQuotaSchema.Type

/** Those that an RPC server takes too. */
export const SERVER_OPTIONS = {
  policy: optional(SourceSchema),
  tenant: optional(callback<Identify<unknown>>()),
  readPriority: withDefault(Flag, false),
  maxDeadline: withDefault(PositiveDuration, "5 minutes"),
  readDeadline: withDefault(Flag, true)
}

export const EntranceSchema = Struct({
  ...SERVER_OPTIONS,
  priority: optional(callback<(request: unknown) => Level | undefined>()),
  quota: optional(either(SourceSchema, SharedQuotaSchema)),
  revealDetails: withDefault(Flag, false)
})

export type EntranceConfig = typeof EntranceSchema.Type

export const invalid = (option: string, message: string): Effect.Effect<never> =>
  Effect.die(new InvalidOptions({ policy: "Ingress", problems: [{ path: [option], message }] }))
