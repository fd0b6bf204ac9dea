/** A recording as a stored format. docs/formats.md describes it. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { InvalidRecording, Recording } from "../../Traffic.ts"
import { show } from "../options/problems.ts"
import { OUTCOMES } from "./Step.ts"

export const FORMAT = "effect-resilience/traffic"
export const VERSION = 1

/** Room for the largest recording once a tool has indented it. */
const LONGEST_TEXT = 16 * 1024 * 1024
const MOST_STEPS = 10_000
const MOST_TIMES = 128

type Fault = Pick<InvalidRecording, "reason" | "message">
type Contents = Omit<Recording, "checksum">

const Amount = Schema.Finite.check(Schema.isGreaterThanOrEqualTo(0))
const Count = Amount.check(Schema.isInt())
const Times = Schema.Array(Schema.Tuple([Count, Amount, Amount])).check(Schema.isMaxLength(MOST_TIMES))

const RecordingSchema = Schema.Struct({
  format: Schema.Literal(FORMAT),
  version: Schema.Literal(VERSION),
  policy: Schema.String,
  kind: Schema.Literals(["single", "keyed", "balanced"]),
  startedAt: Schema.Finite.check(Schema.isBetween({ minimum: 0, maximum: 1e15 })),
  streamMillis: Amount,
  steps: Schema.Array(
    Schema.Struct({
      until: Amount,
      calls: Count,
      bunching: Amount,
      inFlight: Count,
      attempts: Schema.Record(Schema.Literals(OUTCOMES), Schema.optionalKey(Times))
    })
  ).check(
    Schema.isMinLength(1),
    Schema.makeFilter(
      (steps) => steps.every(({ until }, index) => until > (steps[index - 1]?.until ?? 0)) || "Expected steps in order"
    )
  ),
  checksum: Schema.String
})

/** FNV-1a of the values, so that indenting the file or sorting its keys changes nothing. It guards against slips only. */
const checksumOf = ({ kind, policy, startedAt, steps, streamMillis }: Contents): string => {
  const rows = steps.map(({ attempts, bunching, calls, inFlight, until }) => [
    [until, calls, bunching, inFlight],
    OUTCOMES.map((outcome) => attempts[outcome] ?? [])
  ])
  const text = JSON.stringify([policy, kind, startedAt, streamMillis, rows])
  let hash = 0x81_1c_9d_c5
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01_00_01_93)
  return (hash >>> 0).toString(16).padStart(8, "0")
}

export const sealed = (contents: Contents): Recording => ({ ...contents, checksum: checksumOf(contents) })

const fail = (reason: Fault["reason"], message: string): Result.Result<never, Fault> => Result.fail({ reason, message })

const fromText = (input: string | Uint8Array): Result.Result<unknown, Fault> => {
  if (input.length > LONGEST_TEXT) {
    return fail("tooLarge", `The recording has ${input.length} bytes, and one has at most ${LONGEST_TEXT}`)
  }
  // Trimming takes a byte order mark off too.
  const text = (Predicate.isString(input) ? input : new TextDecoder().decode(input)).trim()
  return Result.orElse(
    Result.try((): unknown => JSON.parse(text)),
    (error) =>
      text === "" || text.split("{").length > text.split("}").length
        ? fail("cutShort", `The recording is cut short after ${input.length} bytes. Fetch it again`)
        : fail("invalid", `The recording is not JSON in UTF-8: ${(error as Error).message}`)
  )
}

const isText = (input: unknown): input is string | Uint8Array =>
  Predicate.isString(input) || Predicate.isUint8Array(input)

/** Takes a recording, or the contents of its file. */
export const readRecording = (input: unknown): Result.Result<Recording, Fault> =>
  Result.flatMap(isText(input) ? fromText(input) : Result.succeed(input), (value) => {
    if (!Predicate.isObject(value) || value.format !== FORMAT) {
      // What a service answers in place of a recording has a message.
      const got = Predicate.hasProperty(value, "message") ? value.message : value
      return fail("invalid", `Expected a recording, whose format is "${FORMAT}", got ${show(got)}`)
    }
    const { steps, version } = value
    if (Predicate.isNumber(version) && version > VERSION) {
      return fail(
        "newer",
        `The recording is of version ${version}, and this release reads ${VERSION}. Upgrade effect-resilience`
      )
    }
    if (Array.isArray(steps) && steps.length > MOST_STEPS) {
      return fail("tooLarge", `The recording has ${steps.length} steps, and one has at most ${MOST_STEPS}`)
    }
    const decoded = Schema.decodeUnknownResult(RecordingSchema)(value, { onExcessProperty: "error" })
    if (Result.isFailure(decoded)) return fail("edited", `The recording has been edited: ${decoded.failure.message}`)
    return decoded.success.checksum === checksumOf(decoded.success)
      ? Result.succeed(decoded.success)
      : fail("edited", "The recording has been edited: its checksum does not match its contents")
  })
