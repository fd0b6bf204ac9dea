/** Reads settings from the `ConfigProvider`, which by default is the environment. */
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { UNDECLARED } from "../config/overrides.ts"
import { type Problem, show } from "../options/problems.ts"
import { isNearMiss } from "./nearMiss.ts"
import type { Declaration, Group, Reading } from "./reading.ts"
import { readValue } from "./values.ts"
import { claimsOn, type Owner, ownersBeside, ROOT, SETTINGS, variableName, variablesWithin } from "./variables.ts"

/** `refuses` is about variables that would be right for a policy or a section that the code lacks. The rest get a warning. */
export const readEnvironment = Effect.fnUntraced(function* (
  services: ReadonlyArray<Declaration>,
  { refuses }: { readonly refuses: "all" | "nearMisses" | "none" }
): Effect.fn.Return<Reading> {
  const problems: Array<Problem> = []
  const overrides = new Map<string, Group>()
  const everyone = ownersBeside(services)
  const isOurs = ({ policy }: Owner): boolean => services.some(({ policyName }) => policyName === policy)
  const ours = everyone.filter(isOurs)
  const variables = yield* Effect.catch(variablesFor(ours), ({ message }) => {
    problems.push({ path: [ROOT], message: `cannot be read: ${message}` })
    return Effect.succeed(new Map<string, string>())
  })

  for (const [variable, text] of variables) {
    const refuse = (message: string): number => problems.push({ path: [variable], message })
    const claims = claimsOn(variable, everyone)
    const owners = claims.filter(({ declared }) => declared)
    const owner = owners.find(isOurs)
    if (owner !== undefined) {
      const { schema, path } = owner.setting!
      const value = owners.length > 1 ? Result.fail(ambiguous(owners)) : readValue(schema, text)
      const rival = variablesWithin(owner, path).find((other) => other !== variable && variables.has(other))
      if (Result.isFailure(value)) refuse(value.failure)
      else if (rival !== undefined) refuse(`conflicts with ${rival}; set only one of them`)
      else overrides.set(owner.policy, put(overrides.get(owner.policy), path, value.success) as Group)
    } else if (owners.length === 0) {
      const meant = claims.find(({ setting }) => setting !== undefined) ?? claims[0]
      const unknownPolicies = meant?.setting === undefined ? policiesIn(variable) : []
      const isRefused = (written: string): boolean =>
        refuses === "all" ||
        (refuses === "nearMisses" && ours.some(({ prefix }) => isNearMiss(written, prefix.slice(ROOT.length))))
      if (unknownPolicies.some(isRefused)) {
        refuse(`unknown policy; the prefixes are ${ours.map(({ prefix }) => prefix).join(", ")}`)
      } else if (unknownPolicies.length > 0 || meant === undefined || !isOurs(meant)) {
        yield* Effect.logWarning(`${variable} is ignored: it names no option of any declared policy`)
      } else if (meant.setting === undefined) refuse(unknownOption(variable, meant))
      else if (refuses === "all") refuse(UNDECLARED)
      else yield* Effect.logWarning(`${variable} is ignored: ${UNDECLARED}`)
    }
  }
  return { origin: { source: "environment" }, overrides, problems }
})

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
    for (const name of variablesWithin(owner, [])) {
      const node = yield* provider.load([name])
      if (node?.value !== undefined) found.set(name, node.value)
    }
  }
  return found
})

/** What would be a policy's name, for each option that the variable's name ends in. */
const policiesIn = (variable: string): ReadonlyArray<string> =>
  [...SETTINGS.keys()]
    .filter((suffix) => variable.endsWith(`_${suffix}`))
    .map((suffix) => variable.slice(ROOT.length, -suffix.length))

const ambiguous = (owners: ReadonlyArray<Owner>): string =>
  `could be meant for ${owners.map(({ policy }) => show(policy)).join(" or ")}; rename one of them`

const unknownOption = (variable: string, owner: Owner): string => {
  const { prefix } = owner
  const all = variablesWithin(owner, []).map((name) => name.slice(prefix.length))
  const sameSection = all.filter((suffix) => variable.startsWith(prefix + suffix.split("_")[0]))
  return `unknown option; ${prefix} can be followed by ${(sameSection.length > 0 ? sameSection : all).join(", ")}`
}

const put = (group: Group | undefined, [key, ...rest]: ReadonlyArray<string>, value: unknown): unknown =>
  key === undefined ? value : { ...group, [key]: put(group?.[key] as Group | undefined, rest, value) }
