/** Repeats idempotent calls that fail: as a policy, or as `Schedule` combinators for `Effect.retry`. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Schedule from "effect/Schedule"
import { millisOrThrow } from "./internal/model/duration.ts"
import { Budget as BudgetMachine } from "./internal/sections/retry/machines/Budget.ts"
import { resolve } from "./internal/model/source.ts"
import { BudgetSchema, DEFAULT_MAX_RETRY_AFTER } from "./internal/sections/retry/options.ts"
import { decodeOrThrow } from "./internal/options/problems.ts"
import { coreOf } from "./internal/policy/handle.ts"
import { RetrySection } from "./internal/sections/retry/RetrySection.ts"
import * as Rules from "./internal/sections/retry/rules.ts"
import { Timer } from "./internal/time/Timer.ts"
import { makeSection, sectionService } from "./internal/policy/section.ts"
import type { BudgetOptions, RetryOptions } from "./Options.ts"
import type { MakeSection, Policy, SectionService, Source } from "./Policy.ts"

/** The value of a policy's `retry` section. */
export type Options = RetryOptions

/** A policy with only the `retry` section. */
export type Retry = Policy<"retry">

/** Builds one that lives as long as the scope. Bad options are a defect. */
export const make: MakeSection<"retry"> = (name, options) => makeSection("retry", name, options, [RetrySection])

/**
 * Declares one as a service with a layer.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Retry } from "effect-resilience"
 *
 * class Catalog extends Retry.Service<Catalog>()("catalog", { maxAttempts: 3 }) {}
 *
 * const call = Effect.succeed("done").pipe(Catalog.protect({ idempotent: true }))
 * await Effect.runPromise(Effect.provide(call, Catalog.layer))
 * ```
 */
export const Service = <Self>(): SectionService<Self, "retry"> => sectionService("retry", [RetrySection])

/** Turns one schedule into another, which may also need `Needs`. */
export type Combinator<Needs = never> = <Out, In, E, R>(
  self: Schedule.Schedule<Out, In, E, R>
) => Schedule.Schedule<Out, In, E, R | Needs>

/** Ends the schedule when its next wait would not fit in the enclosing `Deadline`. */
export const withinDeadline: Combinator = (self) => Rules.apply(self, Effect.succeed(Rules.withinDeadline(Infinity)))

/**
 * Waits at least as long as the error's `retryAfter` (a `Duration`), plus up to 20% so that clients spread out.
 * Ends the schedule if that is above `max`, 30 s by default.
 */
export const honorRetryAfter: {
  (options?: { readonly max?: Duration.Input | undefined }): Combinator
  <Out, In, E, R>(
    self: Schedule.Schedule<Out, In, E, R>,
    options?: { readonly max?: Duration.Input | undefined }
  ): Schedule.Schedule<Out, In, E, R>
} = dual(
  (args) => Schedule.isSchedule(args[0]),
  (self: Schedule.Schedule<unknown>, options?: { readonly max?: Duration.Input }) => {
    const max = millisOrThrow(options?.max ?? DEFAULT_MAX_RETRY_AFTER, "Retry.honorRetryAfter")
    return Rules.apply(self, Effect.succeed(Rules.honorRetryAfter(max)))
  }
)

/** An allowance of retries that many calls share. */
export interface Budget {
  /** How many retries could be made now. */
  readonly available: Effect.Effect<number>
  /**
   * Counts a call, and gives the rule by which its retries are paid for.
   *
   * @internal
   */
  readonly "~enter": Effect.Effect<Rules.Rule>
}

/** Builds a budget for `withBudget`. It is a hard cap, since a schedule never hears of an answer. Bad options are a defect. */
export const makeBudget = (options: Omit<BudgetOptions, "hardCap"> = {}): Effect.Effect<Budget> =>
  Effect.map(Effect.context<never>(), (context) => {
    const budget = new BudgetMachine(decodeOrThrow("Retry.makeBudget", BudgetSchema, options))
    const timer = Timer.of(context)
    const now = (): number => timer.now()
    const rule = Rules.withBudget(budget, now)
    return {
      available: Effect.sync(() => budget.available(now())),
      "~enter": Effect.sync(() => {
        budget.deposit(now())
        return rule
      })
    }
  })

/**
 * Ends the schedule when the budget is spent. Each run of `Effect.retry` earns credit, and each retry spends
 * some. Apply it last, so that a retry which another combinator stops costs nothing.
 */
export const withBudget: {
  (budget: Budget): Combinator
  <Out, In, E, R>(self: Schedule.Schedule<Out, In, E, R>, budget: Budget): Schedule.Schedule<Out, In, E, R>
} = dual(2, (self: Schedule.Schedule<unknown>, budget: Budget) => Rules.apply(self, budget["~enter"]))

/** Ends the schedule while the policy's circuit is open. */
export const unlessOpen: {
  <Needs = never>(policy: Source<Needs>): Combinator<Needs>
  <Out, In, E, R, Needs = never>(
    self: Schedule.Schedule<Out, In, E, R>,
    policy: Source<Needs>
  ): Schedule.Schedule<Out, In, E, R | Needs>
} = dual(2, <Needs>(self: Schedule.Schedule<unknown>, source: Source<Needs>) =>
  Rules.apply(
    self,
    Effect.map(resolve(source), (policy) => {
      const core = coreOf(policy)
      if (core?.breaker !== undefined) return Rules.unlessOpen(core)
      throw new TypeError(`Retry.unlessOpen: ${JSON.stringify(policy.name)} has no circuit, or one for each key`)
    })
  )
)
