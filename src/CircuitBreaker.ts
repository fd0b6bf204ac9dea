/** Stops calling a dependency that is failing, and tries it again later. */
import { BreakerGate } from "./internal/sections/circuitBreaker/BreakerGate.ts"
import { makeSection, sectionService } from "./internal/policy/section.ts"
import type { CircuitBreakerOptions } from "./Options.ts"
import type { MakeSection, Policy, SectionService } from "./Policy.ts"

/** The value of a policy's `circuitBreaker` section. */
export type Options = CircuitBreakerOptions

/** A policy with only the `circuitBreaker` section. */
export type CircuitBreaker = Policy<"circuitBreaker">

/** Builds one that lives as long as the scope. Bad options are a defect. */
export const make: MakeSection<"circuitBreaker"> = (name, options) =>
  makeSection("circuitBreaker", name, options, [BreakerGate])

/**
 * Declares one as a service with a layer.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { CircuitBreaker } from "effect-resilience"
 *
 * class Payments extends CircuitBreaker.Service<Payments>()("payments", { failurePercent: 50 }) {}
 *
 * const call = Effect.succeed("done").pipe(Payments.protect())
 * await Effect.runPromise(Effect.provide(call, Payments.layer))
 * ```
 */
export const Service = <Self>(): SectionService<Self, "circuitBreaker"> =>
  sectionService("circuitBreaker", [BreakerGate])
