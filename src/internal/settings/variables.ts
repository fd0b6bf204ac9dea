/** The names of environment variables, and which policy each belongs to. */
import type { Options } from "../../Options.ts"
import { settableIn } from "../config/sections.ts"
import { LEAVES } from "../config/Config.ts"
import { inFull } from "../config/sources.ts"
import type { Option } from "../options/Option.ts"
import type { Declaration } from "./reading.ts"

interface Setting {
  readonly path: ReadonlyArray<string>
  readonly schema: Option<unknown>
}

/** The services with one name, which share its variables. */
export interface Owner {
  readonly policy: string
  readonly prefix: string
  readonly sections: ReadonlySet<string>
}

/** An owner whose prefix a variable starts with. */
interface Claim extends Owner {
  /** The option that the rest of the variable's name spells, if any. */
  readonly setting: Setting | undefined
  /** Whether the policy has that option's section. */
  readonly declared: boolean
}

export const ROOT = "RESILIENCE"

/** Unlike Effect's `configCase`, it keeps the letters of other scripts, so that such names stay distinct. */
export const variableName = (...words: ReadonlyArray<string>): string =>
  words
    .join("_")
    .replace(/(?<=\p{Ll}\p{N}*)(?=\p{Lu})|(?<=[\p{Lu}\p{N}])(?=\p{Lu}\p{Ll})/gu, "_")
    .replace(/[^\p{L}\p{M}\p{N}]+/gu, "_")
    .toUpperCase()

/** Every option that a variable can set, by the end of its name. */
export const SETTINGS: ReadonlyMap<string, Setting> = new Map(
  LEAVES.filter(([, { leaf }]) => leaf!.kind !== "code").map(([path, schema]) => [
    variableName(path),
    { path: inFull(path).split("."), schema }
  ])
)

/** Far more than a program spells out, so that one which declares a class for each tenant does not leak. */
const MOST_DECLARED = 1000

/**
 * The services declared in this program. There is one environment for all layers, and a layer cannot tell alone
 * whether `RESILIENCE_DB_READ_TIMEOUT` is a mistake for "db" or is meant for "db-read". This decides only what is
 * reported: the values that a layer takes depend on its own services alone.
 */
const declared = new Map<string, Owner>()

const addOwner = (owners: Map<string, Owner>, { options, policyName: policy }: Declaration): Map<string, Owner> => {
  const sections = new Set([...(owners.get(policy)?.sections ?? []), ...settableIn(options)])
  return owners.set(policy, { policy, prefix: variableName(ROOT, policy, ""), sections })
}

export const claimVariables = (policyName: string, options: Options): void => {
  if (declared.size < MOST_DECLARED || declared.has(policyName)) addOwner(declared, { policyName, options })
}

/** The owners of a layer's services and of all the others in the program. */
export const ownersBeside = (services: ReadonlyArray<Declaration>): ReadonlyArray<Owner> => [
  ...services.reduce(addOwner, new Map(declared)).values()
]

/** Longest prefix first. */
export const claimsOn = (variable: string, owners: ReadonlyArray<Owner>): ReadonlyArray<Claim> =>
  owners
    .filter(({ prefix }) => variable.startsWith(prefix))
    .map((owner) => {
      const setting = SETTINGS.get(variable.slice(owner.prefix.length))
      return { ...owner, setting, declared: setting !== undefined && owner.sections.has(setting.path[0]!) }
    })
    .sort((a, b) => b.prefix.length - a.prefix.length)

/** The variables that an owner reads for the options at a path and below it. */
export const variablesWithin = ({ prefix, sections }: Owner, outer: Setting["path"]): ReadonlyArray<string> =>
  [...SETTINGS]
    .filter(([, { path }]) => sections.has(path[0]!) && outer.every((key, i) => path[i] === key))
    .map(([suffix]) => prefix + suffix)
