import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { readFileSync } from "node:fs"
import { Traffic } from "../../src/index.ts"

const text = readFileSync(new URL("../fixtures/recording-1.json", import.meta.url), "utf8")
const sample = JSON.parse(text)
const faultIn = (input: unknown) => Effect.runSync(Effect.flip(Traffic.parse(input)))

const reversed = (_key: string, value: unknown) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value

it.each([
  ["text", text],
  ["bytes", Buffer.from(text)],
  ["parsed JSON", sample],
  [
    "indented text with a byte order mark and CRLF",
    `\uFEFF${JSON.stringify(sample, null, 2).replaceAll("\n", "\r\n")}`
  ],
  ["text with its keys in another order", JSON.stringify(sample, reversed)]
])("reads a stored recording of version 1 from %s", (_, input) => {
  const recording = Effect.runSync(Traffic.parse(input))
  expect(recording).toEqual(sample)
  expect(recording.steps.map(({ calls }) => calls)).toEqual([476, 748, 796, 0])
})

// The checksum depends on the list of outcomes and its order, so version 1 must keep both.
it("reads a stored recording that has every outcome, a stream, and a name that is not ASCII", () => {
  const bytes = readFileSync(new URL("../fixtures/recording-1-outcomes.json", import.meta.url))
  const { steps, ...about } = Effect.runSync(Traffic.parse(bytes))
  expect(about).toMatchObject({ policy: "Zürich \u{1F4B3}", kind: "keyed", streamMillis: 300 })
  expect(Object.keys(steps[0]!.attempts)).toHaveLength(7)
})

it("says that a recording is cut short, wherever the cut is", () => {
  const reasons = Array.from({ length: text.trim().length }, (_, length) => faultIn(text.slice(0, length)).reason)
  expect(new Set(reasons)).toEqual(new Set(["cutShort"]))
})

it.each([
  ["a changed count", text.replace('"calls":476', '"calls":477'), "edited", "checksum"],
  ["a step taken out", { ...sample, steps: sample.steps.slice(1) }, "edited", "checksum"],
  ["a count that is no number", text.replace('"calls":476', '"calls":"many"'), "edited", "calls"],
  ["an unknown outcome", text.replace('"failure"', '"failed"'), "edited", "failed"],
  ["a newer version", { ...sample, version: 2, steps: "otherwise" }, "newer", "Upgrade"],
  ["too many steps", { ...sample, steps: Array(10_001).fill(0) }, "tooLarge", "10001 steps"],
  ["too many bytes", new Uint8Array(17 * 1024 * 1024), "tooLarge", "at most 16777216"],
  ["a refusal that was saved in its place", '{"message":"The token is missing"}', "invalid", "The token is missing"],
  ["a file's name", "payments.json", "invalid", "not JSON"],
  ["two recordings in one file", text + text, "invalid", "not JSON"],
  ["UTF-16", Buffer.from(`\uFEFF${text}`, "utf16le"), "invalid", "UTF-8"],
  ["nothing", undefined, "invalid", "Expected a recording"]
])("refuses %s", (_, input, reason, words) => {
  expect(faultIn(input)).toMatchObject({ reason, message: expect.stringContaining(words) })
})
