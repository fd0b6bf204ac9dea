/** Settings that are valid, and change nothing. Whoever wrote one believes that it is in force. */
import { show } from "../options/problems.ts"
import { originsIn } from "../config/sources.ts"
import type { Options } from "../../Options.ts"
import type { Declaration } from "./reading.ts"

/** Code may have its reasons for these, such as priorities, or a number that a file is to raise. */
export const inertSettings = (service: Declaration, options: Options): Array<string> => {
  const { bulkhead, circuitBreaker: breaker, retry } = options
  const originOf = originsIn(options)
  const windowCalls = breaker?.window !== undefined && "calls" in breaker.window ? breaker.window.calls : Infinity
  const hasQueue = (bulkhead?.maxQueue ?? Number(service["~queuesByDefault"] === true)) > 0
  const rules: ReadonlyArray<readonly [option: string, isInert: boolean, why: string]> = [
    ["bulkhead.maxWait", !hasQueue, "maxQueue is 0, so calls of equal priority and standing never wait"],
    ["circuitBreaker.minimumCalls", (breaker?.minimumCalls ?? 0) > windowCalls, "it is cut to window.calls"],
    ["retry.maxRetryAfter", retry?.maxAttempts === 1, "maxAttempts is 1"],
    ...["base", "factor", "max"].map(
      (key) => [`retry.backoff.${key}`, retry?.maxAttempts === 1, "maxAttempts is 1"] as const
    )
  ]
  return rules
    .filter(([option, isInert]) => isInert && ["file", "environment"].includes(originOf(option).source))
    .map(([option, , why]) => `Policy ${show(service.policyName)}: ${option} has no effect: ${why}`)
}
