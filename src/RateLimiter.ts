/** Bounds how often calls start. */
import { RateGate } from "./internal/sections/rateLimit/RateGate.ts"
import { makeSection, sectionService } from "./internal/policy/section.ts"
import type { RateLimitOptions } from "./Options.ts"
import type { MakeSection, Policy, SectionService } from "./Policy.ts"

/** The value of a policy's `rateLimit` section. */
export type Options = RateLimitOptions

/** A policy with only the `rateLimit` section. */
export type RateLimiter = Policy<"rateLimit">

/** Builds one that lives as long as the scope. Bad options are a defect. */
export const make: MakeSection<"rateLimit"> = (name, options) => makeSection("rateLimit", name, options, [RateGate])

/**
 * Declares one as a service with a layer.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { RateLimiter } from "effect-resilience"
 *
 * class Geocoder extends RateLimiter.Service<Geocoder>()("geocoder", { limit: 50, per: "1 second" }) {}
 *
 * const call = Effect.succeed("done").pipe(Geocoder.protect())
 * await Effect.runPromise(Effect.provide(call, Geocoder.layer))
 * ```
 */
export const Service = <Self>(): SectionService<Self, "rateLimit"> => sectionService("rateLimit", [RateGate])
