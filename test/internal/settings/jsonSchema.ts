// Builds settings.schema.json from the options' schema. To write it: npx tsx test/internal/settings/writeSchema.ts
import { String as Str } from "effect"
import { SECTIONS } from "../../../src/internal/config/sections.ts"
import { expectation } from "../../../src/internal/options/problems.ts"
import { OptionsSchema } from "../../../src/internal/config/Config.ts"
import { fieldsOf, type Leaf, type Option } from "../../../src/internal/options/Option.ts"
import { NO, NUMBER, UNITS, YES } from "../../../src/internal/settings/values.ts"

/** JSON Schema's patterns have no flag for this. */
const anyCase = (pattern: string) => pattern.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`)
const text = (pattern: string) => ({ type: "string", pattern: `^\\s*(?:${pattern})\\s*$` })
const words = (words: ReadonlyArray<string>) => text(anyCase(words.join("|")))
const ref = (name: string) => ({ $ref: `#/definitions/${name}` })

const unit = anyCase(UNITS.map(([pattern]) => pattern).join("|"))
const iso = `[pP](?:[tT]?\\d+(?:[.,]\\d+)?[wdhmsWDHMS])+`

const values = {
  duration: { anyOf: [text(`(?:${NUMBER}\\s*(?:${unit})\\s*)+|${iso}|${anyCase("infinity")}|0`), { const: 0 }] },
  percent: { anyOf: [{ type: "number", minimum: 1, maximum: 100 }, text(`${NUMBER}\\s*%?`)] },
  boolean: { anyOf: [{ enum: [true, false, 0, 1] }, words([...YES, ...NO, "0", "1"])] },
  false: { anyOf: [{ const: false }, words(NO)] },
  quotedNumber: text(NUMBER)
}

const choicesFor = (leaf: Leaf | undefined): Array<object> => {
  if (leaf === undefined || leaf.kind === "code") return []
  if (leaf.kind === "word") return [{ enum: leaf.words }, words(leaf.words)]
  if (!("minimum" in leaf)) return [ref(leaf.kind)]
  return [{ type: leaf.kind, minimum: leaf.minimum, maximum: leaf.maximum }, ref("quotedNumber")]
}

export const jsonSchema = () => {
  const definitions: Record<string, object> = { ...values }

  /** Editors offer the kebab-case keys, and accept every spelling. No key is required: the code has the rest. */
  const groupFor = (schema: Option<unknown>, name: string) => {
    const fields = [...fieldsOf(schema)].filter(([key, field]) => define(field, `${name}.${key}`, key))
    const keyed = (spell: (key: string) => string) =>
      Object.fromEntries(fields.map(([key]) => [spell(Str.kebabCase(key)), ref(`${name}.${key}`)]))
    return {
      type: "object",
      properties: keyed((key) => key),
      patternProperties: keyed((key) => `^${anyCase(key).replaceAll("-", "[-_]?")}$`),
      additionalProperties: false
    }
  }

  /** False for an option that only code can set. */
  const define = (schema: Option<unknown>, name: string, key: string): boolean => {
    const single = choicesFor(schema.leaf)
    const isGroup = fieldsOf(schema).size > 0
    const mayBeEmpty = isGroup || SECTIONS.some((section) => section === key)
    const anyOf = [...single, ...(isGroup ? [groupFor(schema, name)] : []), ...(mayBeEmpty ? [{ type: "null" }] : [])]
    if (anyOf.length > 0) definitions[name] = { ...(single.length > 0 && { description: expectation(schema) }), anyOf }
    return anyOf.length > 0
  }

  define(OptionsSchema, "policy", "")
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "effect-resilience settings",
    type: "object",
    required: ["resilience"],
    properties: {
      resilience: {
        description: "Policies by name. Each may set only the sections that its code declares.",
        type: ["object", "null"],
        properties: {
          defaults: { description: "For every policy, in the sections that it declares.", allOf: [ref("policy")] }
        },
        additionalProperties: ref("policy")
      }
    },
    definitions
  }
}
