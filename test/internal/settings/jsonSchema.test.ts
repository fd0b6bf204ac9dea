import { createRequire } from "node:module"
import { Effect, Predicate, Result } from "effect"
import { Yaml } from "effect/encoding"
import { expect, it } from "vitest"
import { readDocument, topOf } from "../../../src/internal/settings/document.ts"
import { loadParser } from "../../../src/internal/settings/yaml.ts"
import { jsonSchema } from "./jsonSchema.ts"
import { Inventory, Payments } from "./services.ts"
import { fixture } from "./support.ts"

const shipped = createRequire(import.meta.url)("effect-resilience/settings.schema.json")

/** The keywords that the schema uses. Effect's importer cannot read `patternProperties` beside `properties`. */
const conforms = (value: unknown, schema: typeof shipped): boolean => {
  if (typeof schema === "boolean") return schema
  if (schema.$ref) return conforms(value, shipped.definitions[schema.$ref.split("/").at(-1)])
  if (schema.anyOf) return schema.anyOf.some((choice: unknown) => conforms(value, choice))
  if (!schema.type) return (schema.enum ?? [schema.const]).includes(value)
  const types = [value === null ? "null" : typeof value, Number.isInteger(value) && "integer"]
  if (![schema.type].flat().some((type) => types.includes(type))) return false
  if (typeof value === "string") return new RegExp(schema.pattern, "u").test(value)
  if (typeof value === "number") return value >= schema.minimum && value <= schema.maximum
  return Object.entries(Predicate.isObject(value) ? value : {}).every(([key, inner]) => {
    const byPattern = Object.entries(schema.patternProperties ?? {}).find(([pattern]) => new RegExp(pattern).test(key))
    return conforms(inner, schema.properties?.[key] ?? byPattern?.[1] ?? schema.additionalProperties ?? true)
  })
}

const parser = await Effect.runPromise(loadParser)

const verdicts = (text: string) => {
  const document = Result.getOrThrow(Result.flatMap(parser(text), topOf))
  return {
    editor: conforms(Result.getOrThrow(Yaml.parseAll(text)).at(-1), shipped),
    reader: readDocument("settings.yaml", document, [Payments, Inventory]).problems.length === 0
  }
}

it("is up to date (if not, run `npx tsx test/internal/settings/writeSchema.ts`)", () => {
  expect(shipped).toEqual(jsonSchema())
})

it.each(["kebab.yaml", "mixed.yaml", "camel.json"])("accepts %s", (name) => {
  expect(verdicts(fixture(name))).toEqual({ editor: true, reader: true })
})

it.each([
  ["{ bulkhead: null, deadline: null }", true],
  ["{ timeout: { abandon_after: 0 } }", true],
  ["{ timeout: 5 }", false],
  ["{ timeout: 5 secondz }", false],
  ["{ max-attempts: 3 }", false],
  ["{ retry: { maxAtempts: 3 } }", false],
  ["{ retry: { max-attempts: 0 } }", false],
  ["{ retry: { max-attempts: null } }", false],
  ["{ retry: { budget: true } }", false],
  ["{ retry: { when: always } }", false],
  ["{ retry: { backoff: { jitter: some } } }", false],
  ["{ circuit-breaker: { failure-percent: 0.5 } }", false]
])("agrees with the reader on %s", (policy, valid) => {
  expect(verdicts(`resilience: { payment-service: ${policy} }`)).toEqual({ editor: valid, reader: valid })
})
