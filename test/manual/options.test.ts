// docs/reference.md lists every option, with the default and the range that the schema has.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { Policy } from "../../src/index.ts"
import { decodeOrThrow } from "../../src/internal/options/problems.ts"
import { OptionsSchema } from "../../src/internal/config/Config.ts"
import { accepts, fieldsOf, type Option } from "../../src/internal/options/Option.ts"

const read = (file: string) => readFileSync(join(import.meta.dirname, "../..", file), "utf8")

/** The rows of every table whose first heading is this, by their first cell. */
const rowsUnder = (heading: string) =>
  new Map(
    read("docs/reference.md")
      .split("\n\n")
      .filter((block) => block.startsWith(`| ${heading} `))
      .flatMap((table) => table.trim().split("\n").slice(2))
      .map((row) => row.split("|").map((cell) => cell.trim().replaceAll("`", "")))
      .map(([, name, byDefault, range]) => [name!, { byDefault, range }])
  )

const optionsUnder = (schema: Option<unknown>, prefix = ""): Array<readonly [string, Option<unknown>]> =>
  [...fieldsOf(schema)].flatMap(([key, field]) => [
    ...(field.leaf === undefined ? [] : [[prefix + key, field] as const]),
    ...optionsUnder(field, `${prefix}${key}.`)
  ])

// `timeout` as one value is short for `timeout.duration`, and has no row of its own.
const options = optionsUnder(OptionsSchema).filter(([path]) => path !== "timeout")

const rangeOf = (schema: Option<unknown>) => {
  const leaf = schema.leaf!
  const takes = accepts(schema)
  switch (leaf.kind) {
    case "integer":
    case "number":
      return `${leaf.minimum} to ${leaf.maximum.toLocaleString("en-US")}`
    case "duration":
      return (takes(0) ? "0 or more" : "above 0") + (takes(Infinity) ? ", or Infinity" : "")
    case "word":
      return leaf.words.join(", ")
    case "code":
      return takes([]) ? "a list of tags" : takes(() => {}) ? "a function" : "a Schedule"
    default:
      return { percent: "1 to 100", boolean: "true or false", false: "false" }[leaf.kind]
  }
}

const settingsWith = (circuitBreaker: object) =>
  Policy.make("p", {
    retry: {},
    hedge: { after: 1 },
    circuitBreaker,
    rateLimit: { limit: 1 },
    bulkhead: { maxConcurrent: 1 },
    timeout: 1
  }).pipe(Effect.flatMap((policy) => Effect.map(policy.snapshot, ({ settings }) => settings)))

it("lists every option of a policy, with its range", () => {
  const documented = [...rowsUnder("Option")].map(([path, { range }]) => [path, range])
  const actual = options.map(([path, schema]) => [
    path,
    rangeOf(schema) + (fieldsOf(schema).size > 0 ? ", or a group" : "")
  ])
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(actual))
})

it.effect("gives each one's default", () =>
  Effect.gen(function* () {
    // A snapshot lists this one only once it has been written.
    const { observeOnly } = decodeOrThrow("p", OptionsSchema, {})
    const settings = { ...(yield* settingsWith({})), observeOnly: { source: "default", value: observeOnly } }
    const documented = [...rowsUnder("Option")].map(([path, { byDefault }]) => [path, byDefault])
    const actual = options.map(([path, schema]) => {
      const setting = settings[path]
      if (setting === undefined) return [path, fieldsOf(schema).size > 0 ? "" : "none"]
      return [path, setting.source === "code" ? "required" : String(setting.value)]
    })
    expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(actual))
  })
)

it.effect("gives the defaults that a window changes", () =>
  Effect.gen(function* () {
    const without = yield* settingsWith({})
    const changed = Object.entries(yield* settingsWith({ window: { calls: 50 } }))
      .filter(([path, { source, value }]) => source === "default" && value !== without[path]?.value)
      .map(([path, { value }]) => [path, String(value)])
    expect([...rowsUnder("With a window")].map(([path, { byDefault }]) => [path, byDefault])).toEqual(changed)
  })
)

it("lists every option of a call", () => {
  const interfaces = read("src/Policy.ts").match(/^export interface (Call|Stream)Options\b.*?^\}/gms)!
  const declared = interfaces.join("\n").match(/(?<=^ {2}readonly )\w+/gm)!
  expect([...rowsUnder("On a call").keys()].toSorted()).toEqual(declared.toSorted())
})
