import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { InvalidOptions } from "../../../Errors.ts"
import {
  accepts,
  callback,
  converted,
  decodeOrThrow,
  duration,
  Flag,
  leaf,
  optional,
  SourceSchema,
  Struct,
  Text,
  withDefault
} from "../../../internal/kit.ts"
import type { Authorize, Guard, Options } from "../../LivePage.ts"
import { Path } from "../server/path.ts"

/** Too long to guess, and made only of what a header can carry. */
const TOKEN = /^[\x20-\x7e]{16,1024}$/

/** A token that was read from a file usually ends in a line break. */
const textOf = (token: Redacted.Redacted<unknown>): string => String(Redacted.value(token)).trim()

const Token = converted(
  leaf<Redacted.Redacted<unknown>>(
    { kind: "code" },
    "16 to 1,024 printable ASCII characters",
    (input) => Redacted.isRedacted(input) && Predicate.isString(Redacted.value(input)) && TOKEN.test(textOf(input))
  ),
  textOf
)

const PageSchema = Struct({
  policies: leaf<ReadonlyArray<typeof SourceSchema.Type>>(
    { kind: "code" },
    "a list of policies or their service classes",
    (input) => Array.isArray(input) && input.every(accepts(SourceSchema))
  ),
  token: optional(Token),
  authorize: optional(callback<Authorize>()),
  path: withDefault(Path, "/resilience"),
  record: withDefault(Flag, false),
  title: withDefault(Text, "Resilience"),
  interval: withDefault(
    duration("a duration from 100 ms to an hour", (millis) => millis >= 100 && millis <= 3_600_000),
    "5 seconds"
  )
})

export type PageConfig = typeof PageSchema.Type

export const invalid = (option: string, message: string): InvalidOptions =>
  new InvalidOptions({ policy: "LivePage", problems: [{ path: [option], message }] })

export const decodeOptions = (options: Options & Guard<unknown>): PageConfig => {
  // Redacted first, so that no error message can show it.
  const token =
    options.token === undefined || Redacted.isRedacted(options.token) ? options.token : Redacted.make(options.token)
  const config = decodeOrThrow("LivePage", PageSchema, { ...options, token })
  if ((config.token === undefined) === (config.authorize === undefined)) {
    throw invalid("token", `expected either a token or an authorize function, got ${token ? "both" : "neither"}`)
  }
  return config
}
