import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Check, Options } from "../../Health.ts"
import type { Source } from "../../Policy.ts"
import { accepts, leaf, optional, Struct, withDefault } from "../options/Option.ts"
import { integer, FiniteDuration, FinitePositiveDuration } from "../options/schema.ts"
import { SourceSchema } from "../options/source.ts"
import { decodeOrThrow } from "../options/problems.ts"

const Sources = leaf<ReadonlyArray<Source<unknown>>>(
  { kind: "code" },
  "an array of policies or their service classes",
  (input) => Array.isArray(input) && input.every(accepts(SourceSchema))
)

const Checks = leaf<Readonly<Record<string, Check>>>(
  { kind: "code" },
  "an object of effects",
  (input) => Predicate.isObject(input) && !Effect.isEffect(input) && Object.values(input).every(Effect.isEffect)
)

const OptionsSchema = Struct({
  policies: withDefault(Sources, []),
  ingress: optional(SourceSchema),
  saturatedFor: withDefault(FinitePositiveDuration, "10 seconds"),
  unreadyWhenOpen: withDefault(Sources, []),
  maxOpenCircuits: optional(integer(0)),
  maxSaturatedBulkheads: optional(integer(0)),
  checks: withDefault(Checks, {}),
  checkTimeout: withDefault(FinitePositiveDuration, "500 millis")
})

export const decodeOptions = (options: Options): typeof OptionsSchema.Type =>
  decodeOrThrow("Health", OptionsSchema, options)

const DrainSchema = Struct({ duration: withDefault(FiniteDuration, "5 seconds") })

export const drainMillis = (duration: Duration.Input | undefined): number =>
  decodeOrThrow("Health.withDraining", DrainSchema, { duration }).duration
