/** Bounds how many calls to one dependency run at once, so that it cannot take every resource. */
import { BulkheadGate } from "./internal/sections/bulkhead/BulkheadGate.ts"
import { makeSection, sectionService } from "./internal/policy/section.ts"
import type { BulkheadOptions } from "./Options.ts"
import type { MakeSection, Policy, SectionService } from "./Policy.ts"

/** The value of a policy's `bulkhead` section. */
export type Options = BulkheadOptions

/** A policy with only the `bulkhead` section. */
export type Bulkhead = Policy<"bulkhead">

/** Builds one that lives as long as the scope. Bad options are a defect. */
export const make: MakeSection<"bulkhead"> = (name, options) => makeSection("bulkhead", name, options, [BulkheadGate])

/**
 * Declares one as a service with a layer.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Bulkhead } from "effect-resilience"
 *
 * class Database extends Bulkhead.Service<Database>()("database", { maxConcurrent: 10, maxQueue: 20 }) {}
 *
 * const call = Effect.succeed("done").pipe(Database.protect())
 * await Effect.runPromise(Effect.provide(call, Database.layer))
 * ```
 */
export const Service = <Self>(): SectionService<Self, "bulkhead"> => sectionService("bulkhead", [BulkheadGate])
