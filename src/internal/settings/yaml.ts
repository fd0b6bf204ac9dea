/** Parses YAML, and JSON as the YAML that it also is. An alias shares its anchor's value, so none can multiply. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Yaml from "yaml"
import { parseLeniently } from "./lenient.ts"
import { isMapping, Mapping, Tagged } from "./Mapping.ts"

/** Gives a file's documents, or why it has none. */
type Parser = (text: string) => Result.Result<ReadonlyArray<unknown>, string>

type Refuse = (reason: string, offset?: number) => never

const LONGEST_REASON = 200

/** The library builds values by recursion, and a stack holds little more than this. */
const DEEPEST = 500

/** Far more than any name of ours. Through an alias, one huge key could be in thousands of mappings. */
const LONGEST_KEY = 1024

const CORE_TAG = /^tag:yaml\.org,2002:(?:str|int|float|bool|null|seq|map)$/

/** Stands for the merge key, which a quoted `"<<"` is not. */
const MERGE = Symbol("<<")

/** Only a program that reads a file pays for loading the library. */
export const loadParser: Effect.Effect<Parser> = Effect.map(
  Effect.promise(() => import("yaml")),
  (yaml) => (text) => {
    if (text.includes("\0")) return Result.fail("is not UTF-8 text; save it as UTF-8")
    // YAML counts a lone CR as a line break, and the library does not.
    const parsed = Result.orElse(parse(yaml, text.replace(/\r\n?/g, "\n")), (reason) =>
      Result.fromOption(parseLeniently(text), () => reason)
    )
    const hint = /^[ \t]*\/[/*]/m.test(text) ? " (comments start with #, not // or /*)" : ""
    return Result.mapError(parsed, (reason) => `is not valid YAML or JSON: ${reason}${hint}`)
  }
)

const parse = (yaml: typeof Yaml, text: string): Result.Result<ReadonlyArray<unknown>, string> => {
  const lineCounter = new yaml.LineCounter()
  const refuse = (reason: string, offset = 0): never => {
    throw new SyntaxError(`${reason.slice(0, LONGEST_REASON)} at line ${lineCounter.linePos(offset).line}`)
  }
  const documents: Array<unknown> = []
  // The library makes an `Error` for every fault in a document, and their stack traces would take most of the time.
  const { stackTraceLimit } = Error
  Reflect.set(Error, "stackTraceLimit", 0)
  try {
    // Its own check for duplicate keys takes quadratic time.
    const composer = new yaml.Composer({ schema: "core", merge: false, uniqueKeys: false })
    // With `true`, a fault that comes before any document still gets one to be reported in.
    for (const { contents, errors } of composer.compose(tokensOf(yaml, text, lineCounter, refuse), true)) {
      // What a message quotes could be a secret from another part of the file.
      if (errors[0]) refuse(errors[0].message.split(": ")[0]!, errors[0].pos[0])
      documents.push(valueOf(yaml, contents, refuse))
    }
    return Result.succeed(documents)
  } catch (error) {
    return Result.fail((error as Error).message)
  } finally {
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit)
  }
}

/** Stops at the first fault that shows at this stage. The library would go on to the end of the file. */
function* tokensOf(
  yaml: typeof Yaml,
  text: string,
  lines: Yaml.LineCounter,
  refuse: Refuse
): Generator<Yaml.CST.Token> {
  const parser = new yaml.Parser(lines.addNewLine)
  lines.addNewLine(0)
  for (const lexeme of new yaml.Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token
      if (token.type === "error") return
    }
    if (parser.stack.length > DEEPEST) refuse(`Nested more than ${DEEPEST} deep`, parser.offset)
  }
  yield* parser.end()
}

/** The library's `toJS` would copy what is merged, and merge by spelling: `maxQueue` beside a `max-queue` that overrides it. */
const valueOf = (yaml: typeof Yaml, root: unknown, refuse: Refuse): unknown => {
  const anchors = new Map<string, unknown>()
  /** One long list could be merged in many places, and is checked only once. */
  const mergeable = new Set<unknown>()
  let anchorsSeen = 0

  const build = (node: unknown): unknown => {
    if (!yaml.isNode(node)) return null
    if (yaml.isAlias(node)) {
      return anchors.has(node.source)
        ? anchors.get(node.source)
        : refuse(`Unknown alias '${node.source}'`, node.range?.[0])
    }
    const content = yaml.isMap(node) ? new Mapping() : yaml.isSeq(node) ? [] : node.value
    const value = node.tag === undefined || CORE_TAG.test(node.tag) ? content : new Tagged(node.tag)
    const anchorsBefore = anchorsSeen
    if (node.anchor !== undefined) anchors.set(node.anchor, value)
    if (yaml.isMap(node)) fill(content as Mapping, node)
    else if (yaml.isSeq(node)) for (const item of node.items) (content as Array<unknown>).push(build(item))
    if (node.anchor !== undefined) {
      // Again, since stored files count on it winning over an anchor of the same name inside it.
      anchors.set(node.anchor, value)
      anchorsSeen++
    }
    if (isMapping(content)) content.hasAnchor = anchorsSeen > anchorsBefore
    return value
  }

  const fill = (mapping: Mapping, node: Yaml.YAMLMap): void => {
    const keys = new Set<unknown>()
    for (const pair of node.items) {
      const at = (pair.key as Yaml.Node | null)?.range?.[0]
      const isMerge = yaml.isScalar(pair.key) && pair.key.type === "PLAIN" && pair.key.source === "<<"
      const key = isMerge ? MERGE : build(pair.key)
      const value = build(pair.value)
      const name = isMerge ? "<<" : nameOf(key)
      if (keys.has(key)) refuse(`Duplicate key '${name}'`, at)
      keys.add(key)
      if (!isMerge) mapping.own.push([name, value])
      else if (mergeable.has(value) || [value].flat().every(isMapping)) mergeable.add((mapping.merged = value))
      else refuse("Merge key values must be mappings", at)
    }
  }

  return build(root)
}

const nameOf = (key: unknown): string =>
  key === null
    ? ""
    : typeof key === "object"
      ? "(not text)"
      : `${key as string | number | boolean}`.slice(0, LONGEST_KEY)
