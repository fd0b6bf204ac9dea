/** From the contents of settings files, and the environment, to each service's options. */
import * as Result from "effect/Result"
import { type Problem, show } from "../options/problems.ts"
import { type Document, readDocument, TOP_KEY, topOf } from "./document.ts"
import type { Contents } from "./file.ts"
import { inertSettings, unusedDefaults } from "./inert.ts"
import { type Declaration, optionsAfter, type Reading, type Resolved } from "./reading.ts"
import type { Parser } from "./yaml.ts"

/** What stays the same from one load to the next. */
export interface Setup {
  readonly services: ReadonlyArray<Declaration>
  readonly files: ReadonlyArray<string>
  readonly environment: Reading
  readonly parser: Parser
  /** Refuses what may be meant for another release of the code. A running service must not, or it could not be rolled back. */
  readonly isStrict: boolean
}

export interface Loaded {
  /** One for each service. */
  readonly resolved: ReadonlyArray<Resolved>
  readonly warnings: ReadonlyArray<string>
}

/** A problem names its file only if there are several. */
type FileProblem = Problem & { readonly file?: string }

/** `contents` has an entry for each file. It fails with every problem. */
export const load = (
  { environment, files, isStrict, parser, services }: Setup,
  contents: ReadonlyArray<Contents>
): Result.Result<Loaded, ReadonlyArray<FileProblem>> => {
  const problems: Array<FileProblem> = []
  const documents: Array<Document> = []
  files.forEach((file, i) => {
    const add = (problem: Problem): number => problems.push(files.length > 1 ? { ...problem, file } : problem)
    const top = Result.flatMap(Result.flatMap(contents[i]!, parser), topOf)
    if (Result.isFailure(top)) return add({ path: [], message: top.failure })
    documents.push(readDocument(file, top.success, services, isStrict))
    return documents.at(-1)!.problems.forEach(add)
  })
  problems.push(...environment.problems)
  if (documents.length < files.length) return Result.fail(problems)

  // A policy's own entry wins over `defaults`, whichever file each is in.
  const layers = [...documents.map(({ defaults }) => defaults), ...documents, environment]
  const resolved = services.map((service) => optionsAfter(service, layers))
  resolved.forEach(({ problems: together }, i) => {
    for (const { message, path } of together)
      problems.push({ path: [TOP_KEY, services[i]!.policyName, ...path], message })
  })
  if (problems.length > 0) return Result.fail(problems)
  const warnings = [
    ...documents.flatMap((document) => [
      ...misplaced(document),
      ...ignored(document),
      ...unusedDefaults(document, services)
    ]),
    ...services.flatMap((service, i) => inertSettings(service, resolved[i]!.options))
  ]
  return Result.succeed({ resolved, warnings })
}

/** It bounds the log, however many policies a file has for other services. */
const MOST_IGNORED = 100

const ignored = ({ origin, passedOver }: Document): ReadonlyArray<string> =>
  passedOver
    .slice(0, MOST_IGNORED)
    .map(({ message, path }) => `${JSON.stringify(origin.file)}: ${show(path.join("."))} is ignored: ${message}`)

const misplaced = ({ misplacedKeys, origin }: Document): ReadonlyArray<string> =>
  misplacedKeys.length === 0
    ? []
    : [
        `${JSON.stringify(origin.file)}: ${show(misplacedKeys)} is ignored, because it is not nested under "${TOP_KEY}:"`
      ]
