/** From the contents of settings files, and the environment, to each service's options. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Problem } from "../options/problems.ts"
import { type Document, readDocument, TOP_KEY, topOf } from "./document.ts"
import { doubtsAbout } from "./doubts.ts"
import { readEnvironment } from "./environment.ts"
import type { Contents } from "./file.ts"
import { type Declaration, optionsAfter, type Resolved } from "./reading.ts"
import { loadParser } from "./yaml.ts"

export interface Loaded {
  /** One for each service. */
  readonly resolved: ReadonlyArray<Resolved>
  readonly warnings: ReadonlyArray<string>
}

/** A problem names its file only if there are several. */
type FileProblem = Problem & { readonly file?: string }

/**
 * Reads the environment, and gives a function that takes the contents of each file, and fails with every problem. `isStrict`
 * refuses what may be meant for another release of the code. A running service must not, or it could not be rolled back.
 */
export const makeLoader = Effect.fnUntraced(function* (
  services: ReadonlyArray<Declaration>,
  files: ReadonlyArray<string>,
  isStrict: boolean
) {
  const environment = yield* readEnvironment(services, { refuses: isStrict ? "all" : "nearMisses" })
  const parser = yield* loadParser

  return (contents: ReadonlyArray<Contents>): Result.Result<Loaded, ReadonlyArray<FileProblem>> => {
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
    const defaults = documents.map((document) => ({ ...document, overrides: document.defaults }))
    const warnings = documents.flatMap((document) => document.warnings)
    const resolved = services.map((service) => {
      const each = optionsAfter(service, [...defaults, ...documents, environment])
      for (const { message, path } of each.problems)
        problems.push({ path: [TOP_KEY, service.policyName, ...path], message })
      return each
    })
    if (problems.length > 0) return Result.fail(problems)
    warnings.push(...services.flatMap((service, i) => doubtsAbout(service, resolved[i]!.options)))
    return Result.succeed({ resolved, warnings })
  }
})
