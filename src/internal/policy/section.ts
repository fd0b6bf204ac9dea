import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Options, SectionName } from "../../Options.ts"
import type { Policy, SectionService } from "../../Policy.ts"
import type { SectionKind } from "../runner/Section.ts"
import { makePolicy, makeService } from "./single.ts"

/** A missing value becomes `null`, which is refused. `undefined` would mean a policy that protects nothing. */
const only = (section: SectionName, value: unknown): Options => ({ [section]: value ?? null })

export const makeSection = <S extends SectionName>(
  section: S,
  name: string,
  value: unknown,
  kinds: ReadonlyArray<SectionKind> = []
): Effect.Effect<Policy<S>, never, Scope.Scope> => makePolicy(name, only(section, value), kinds)

export const sectionService =
  <Self, S extends SectionName>(section: S, kinds: ReadonlyArray<SectionKind> = []): SectionService<Self, S> =>
  (name, value) =>
    makeService(name, only(section, value), kinds)
