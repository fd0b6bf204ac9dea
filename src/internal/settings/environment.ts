/** Reads settings from the `ConfigProvider`, which by default is the environment. */
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { UNDECLARED } from "../config/overrides.ts"
import { type Problem, show } from "../options/problems.ts"
import { isNearMiss } from "./nearMiss.ts"
import type { Declaration, Group, Reading } from "./reading.ts"
import { readValue } from "./values.ts"
import {
  type Claim,
  claimsOn,
  type Owner,
  ownersBeside,
  ownersOf,
  ROOT,
  SETTINGS,
  suffixesOf,
  variableName
} from "./variables.ts"

const origin = { source: "environment" } as const

interface Assignment {
  readonly variable: string
  readonly policy: string
  readonly path: ReadonlyArray<string>
  readonly value: unknown
}

/** `refuses` is about variables that would be right for a policy or a section that the code lacks. The rest get a warning. */
export const readEnvironment = (
  services: ReadonlyArray<Declaration>,
  { refuses }: { readonly refuses: "all" | "nearMisses" | "none" }
): Effect.Effect<Reading> =>
  Effect.gen(function* () {
    const problems: Array<Problem> = []
    const assignments: Array<Assignment> = []
    const ours = ownersOf(services)
    const everyone = ownersBeside(services)
    const isOurs = (claim: Claim): boolean => ours.some(({ policy }) => policy === claim.policy)

    for (const [variable, text] of yield* variablesFor(ours)) {
      const refuse = (message: string): number => problems.push({ path: [variable], message })
      const claims = claimsOn(variable, everyone)
      const owners = claims.filter(({ declared }) => declared)
      const owner = owners.find(isOurs)
      if (owner !== undefined) {
        const { schema, path } = owner.setting!
        const value = owners.length > 1 ? Result.fail(ambiguous(owners)) : readValue(schema, text)
        if (Result.isFailure(value)) refuse(value.failure)
        else assignments.push({ variable, policy: owner.policy, path: inFull(path), value: value.success })
      } else if (owners.length === 0) {
        const meant = claims.find(({ setting }) => setting !== undefined) ?? claims[0]
        const forUnknownPolicy = meant?.setting === undefined && endsInOption(variable)
        if (forUnknownPolicy && (refuses === "all" || (refuses === "nearMisses" && hasSlip(variable, ours)))) {
          refuse(`unknown policy; the prefixes are ${ours.map(({ prefix }) => prefix).join(", ")}`)
        } else if (!forUnknownPolicy && meant !== undefined && isOurs(meant)) {
          if (meant.setting === undefined) refuse(unknownOption(variable, meant))
          else if (refuses === "all") refuse(UNDECLARED)
          else yield* Effect.logWarning(`${variable} is ignored: ${UNDECLARED}`)
        } else {
          yield* Effect.logWarning(`${variable} is ignored: it names no option of any declared policy`)
        }
      }
    }
    return combine(assignments, problems)
  }).pipe(
    Effect.catchTag("SourceError", ({ message }) =>
      Effect.succeed({
        origin,
        overrides: new Map(),
        problems: [{ path: [ROOT], message: `cannot be read: ${message}` }]
      })
    )
  )

/** Asks for each valid name, which works with any provider, and lists the rest as far as the provider can. */
const variablesFor = Effect.fnUntraced(function* (owners: ReadonlyArray<Owner>) {
  const provider = yield* ConfigProvider.ConfigProvider
  const found = new Map<string, string>()
  const list = (path: ReadonlyArray<string>): Effect.Effect<void> =>
    Effect.gen(function* () {
      const name = variableName(...path)
      if (path.length > 0 && !`${name}_`.startsWith(`${ROOT}_`)) return
      const node = yield* Effect.orElseSucceed(provider.load(path), () => undefined)
      if (node?.value !== undefined && path.length > 0) found.set(name, node.value)
      if (node?._tag === "Record") for (const key of node.keys) yield* list([...path, key])
    })

  yield* list([])
  for (const owner of owners) {
    // From the top, the listing stops at a number in a name, and at the first of two stacked providers.
    yield* list([owner.prefix.slice(0, -1)])
    for (const name of suffixesOf(owner).map((suffix) => owner.prefix + suffix)) {
      const node = yield* provider.load([name])
      if (node?.value !== undefined) found.set(name, node.value)
    }
  }
  return found
})

/** A bare timeout is its `duration`, and so can stand beside `abandonAfter`. */
const inFull = (path: ReadonlyArray<string>): ReadonlyArray<string> =>
  path.join() === "timeout" ? ["timeout", "duration"] : path

const endsInOption = (variable: string): boolean => [...SETTINGS.keys()].some((name) => variable.endsWith(`_${name}`))

const hasSlip = (variable: string, owners: ReadonlyArray<Owner>): boolean =>
  [...SETTINGS.keys()]
    .filter((name) => variable.endsWith(`_${name}`))
    .map((name) => variable.slice(ROOT.length, -name.length))
    .some((written) => owners.some(({ prefix }) => isNearMiss(written, prefix.slice(ROOT.length))))

const ambiguous = (owners: ReadonlyArray<Claim>): string =>
  `could be meant for ${owners.map(({ policy }) => show(policy)).join(" or ")}; rename one of them`

const unknownOption = (variable: string, owner: Owner): string => {
  const { prefix } = owner
  const all = suffixesOf(owner)
  const sameSection = all.filter((suffix) => variable.startsWith(prefix + suffix.split("_")[0]))
  return `unknown option; ${prefix} can be followed by ${(sameSection.length > 0 ? sameSection : all).join(", ")}`
}

const combine = (assignments: ReadonlyArray<Assignment>, earlier: ReadonlyArray<Problem>): Reading => {
  const problems = [...earlier]
  const overrides = new Map<string, Group>()
  for (const { path, policy, value, variable } of assignments) {
    const within = assignments.find(
      (other) => other.variable !== variable && other.policy === policy && path.every((key, i) => other.path[i] === key)
    )
    if (within === undefined) overrides.set(policy, put(overrides.get(policy), path, value) as Group)
    else problems.push({ path: [variable], message: `conflicts with ${within.variable}; set only one of them` })
  }
  return { origin, overrides, problems }
}

const put = (group: Group | undefined, [key, ...rest]: ReadonlyArray<string>, value: unknown): unknown =>
  key === undefined ? value : { ...group, [key]: put(group?.[key] as Group | undefined, rest, value) }
