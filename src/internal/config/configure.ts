import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { InvalidOptions } from "../../Errors.ts"
import type { Options } from "../../Options.ts"
import { showMillis } from "../model/duration.ts"
import { invalidOptions } from "../model/errors.ts"
import { decode, type Problem, show } from "../options/problems.ts"
import { type Config, OptionsSchema } from "./Config.ts"

const LONGEST_NAME = 256

/** Checks a policy's name and options, and applies the defaults. */
export const validate = (name: string, options: Options): Effect.Effect<Config, InvalidOptions> =>
  Effect.suspend(() => {
    const decoded = decode(OptionsSchema, options)
    const problems = [...nameProblems(name), ...(Result.isFailure(decoded) ? decoded.failure : [])]
    if (Result.isFailure(decoded) || problems.length > 0) {
      return Effect.fail(invalidOptions(String(name), problems))
    }
    return Effect.succeed({ ...decoded.success, classify: decoded.success.classify, options })
  })

/** `validate`, and a warning for each combination that cannot work as meant. */
export const configure = (name: string, options: Options): Effect.Effect<Config, InvalidOptions> =>
  Effect.tap(validate(name, options), (config) =>
    Effect.forEach(warningsAbout(name, config), (warning) => Effect.logWarning(warning))
  )

export const warningsAbout = (name: string, config: Config): ReadonlyArray<string> =>
  warningsOf(config).map((warning) => `Policy ${JSON.stringify(name)}: ${warning}`)

const nameProblems = (name: unknown): ReadonlyArray<Problem> =>
  typeof name === "string" && name.length > 0 && name.length <= LONGEST_NAME
    ? []
    : [{ path: ["name"], message: `expected 1 to ${LONGEST_NAME} characters, got ${show(name)}` }]

const warningsOf = (config: Config): ReadonlyArray<string> => {
  const { bulkhead, circuitBreaker: breaker, deadline, hedge, options, retry } = config
  const timeout = config.timeout.duration
  const warnings: Array<string> = []
  if (timeout !== Infinity && timeout > deadline) {
    warnings.push(
      `the timeout (${showMillis(timeout)}) is above the deadline (${showMillis(deadline)}), so it never fires`
    )
  }
  if (bulkhead && bulkhead.maxQueue > 4 * bulkhead.maxConcurrent) {
    warnings.push(
      `a queue of ${bulkhead.maxQueue} is over four times the limit of ${bulkhead.maxConcurrent}, so it adds delay instead of shedding load`
    )
  }
  if (breaker && (bulkhead ?? retry) && Math.min(timeout, deadline, breaker.slowCall) === Infinity) {
    warnings.push("nothing bounds time, so the breaker cannot see a hang; add a timeout, a deadline or slowCall")
  }
  const limit = Math.min(timeout, deadline)
  const outlasts = (millis: unknown): boolean => typeof millis === "number" && millis !== Infinity && millis > limit
  const never = "has no effect: it is above the timeout or the deadline"
  if (outlasts(breaker?.slowCall)) warnings.push(`circuitBreaker.slowCall ${never}`)
  if (outlasts(hedge?.after)) warnings.push(`hedge.after ${never}`)
  if (breaker?.slowCall === Infinity && options.circuitBreaker?.slowPercent !== undefined) {
    warnings.push("circuitBreaker.slowPercent has no effect without slowCall")
  }
  if (bulkhead && bulkhead.maxQueue > 0 && bulkhead.maxWait === 0) {
    warnings.push("bulkhead.maxQueue has no effect while maxWait is 0")
  }
  return warnings
}
