import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import type { SkipReason } from "../../../Event.ts"
import type { Budget } from "./machines/Budget.ts"
import { tenantIn } from "../../model/tenant.ts"
import { recognize } from "../../model/verdict/recognize.ts"
import { enclosingOf, timeLeft } from "../../time/Enclosing.ts"
import type { Host } from "../../runner/Target.ts"

/** Has a say on one retry: returns the delay in milliseconds, changed or not, or the reason to give up. */
export type Rule = (delay: number, failure: unknown, fiber: Fiber.Fiber<unknown, unknown>) => number | SkipReason

const RETRY_AFTER_SPREAD = 0.2

export const atOnce: Rule = () => 0

/** Gives up if the wait that was asked for is above `max`. */
export const waitAtLeast =
  (askedFor: (failure: unknown, fiber: Fiber.Fiber<unknown, unknown>) => number, max: number): Rule =>
  (delay, failure, fiber) => {
    const least = askedFor(failure, fiber)
    if (least <= 0) return delay
    if (least > max || least === Infinity) return "retryAfter"
    return Math.max(delay, least * (1 + RETRY_AFTER_SPREAD * fiber.getRef(Random.Random).nextDoubleUnsafe()))
  }

export const honorRetryAfter = (max: number): Rule =>
  waitAtLeast((failure, fiber) => recognize(failure, fiber.getRef(Clock.Clock))?.retryAfter ?? 0, max)

/** `ownTimeLeft` is a policy's own deadline, which only its work can see in the context. */
export const withinDeadline =
  (ownTimeLeft: number): Rule =>
  (delay, _, fiber) =>
    delay < Math.min(ownTimeLeft, timeLeft(enclosingOf(fiber))) ? delay : "deadline"

export const unlessOpen =
  ({ plan, timer }: Host): Rule =>
  (delay) =>
    plan.gate?.isRefusing?.(timer.now()) ? "circuitOpen" : delay

export const withBudget =
  (budget: Budget, now: () => number): Rule =>
  (delay, _, fiber) =>
    budget.tryWithdraw(now(), tenantIn(fiber.context)) ? delay : "budget"

type AnySchedule = Schedule.Schedule<unknown, never, unknown, unknown>
type Acquire = Effect.Effect<Rule, never, unknown>

/** What each of our schedules was made from, so that several combinators in a row cost a run no more than one does. */
const recipes = new WeakMap<AnySchedule, { readonly base: AnySchedule; readonly acquires: ReadonlyArray<Acquire> }>()

/** Puts every step of a schedule to a rule. `acquire` runs once for each run of the schedule. */
export const apply = <Out, In, E, R, Needs>(
  self: Schedule.Schedule<Out, In, E, R>,
  acquire: Effect.Effect<Rule, never, Needs>
): Schedule.Schedule<Out, In, E, R | Needs> => {
  const inner = recipes.get(self)
  const recipe = { base: inner?.base ?? self, acquires: [...(inner?.acquires ?? []), acquire] }
  const base = Schedule.toStep(recipe.base as typeof self)
  const schedule = Schedule.fromStep(
    Effect.flatMap(allOf(recipe.acquires), (rule) =>
      Effect.map(
        base,
        (step) => (now: number, input: In) =>
          Effect.flatMap(step(now, input), ([output, delay]) =>
            Effect.withFiber<[Out, Duration.Duration], Cause.Done<Out>>((fiber) => {
              const ruling = rule(Duration.toMillis(delay), input, fiber)
              return typeof ruling === "number" ? Effect.succeed([output, Duration.millis(ruling)]) : Cause.done(output)
            })
          )
      )
    )
  ) as Schedule.Schedule<Out, In, E, R | Needs>
  recipes.set(schedule, recipe)
  return schedule
}

/** Rules that need no acquiring are joined here, and not on every run. */
const allOf = (acquires: ReadonlyArray<Acquire>): Acquire =>
  acquires.reduce((first, second) => {
    if (!Exit.isExit(first) || !Exit.isSuccess(first)) return Effect.zipWith(first, second, inTurn)
    const known = first.value as Rule
    return Effect.mapEager(second, (rule) => inTurn(known, rule))
  })

const inTurn =
  (first: Rule, second: Rule): Rule =>
  (delay, failure, fiber) => {
    const ruling = first(delay, failure, fiber)
    return typeof ruling === "string" ? ruling : second(ruling, failure, fiber)
  }
