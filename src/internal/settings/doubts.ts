/** Settings in a file or a variable that are valid, and probably do not do what their writer believes. */
import { millisOf, showMillis } from "../model/duration.ts"
import { show } from "../options/problems.ts"
import { originsIn, valuesIn } from "../config/sources.ts"
import type { Options } from "../../Options.ts"
import type { Declaration } from "./reading.ts"

/** The options that say how long one call may wait, or what is slow for it. */
const WAITS = /^(?:deadline|timeout\.\w+|hedge\.after|\w+\.(?:maxWait|slowCall|trialTimeout)|retry\.backoff\.base)$/
const LONGEST_PLAUSIBLE_WAIT = 3_600_000

/** Code spells its units out, and may have its reasons for the rest, such as priorities, or a number that a file is to raise. */
export const doubtsAbout = (service: Declaration, options: Options): Array<string> => {
  const originOf = originsIn(options)
  return [...valuesIn(options)].flatMap(([option, value]) => {
    const { source } = originOf(option)
    if (source !== "file" && source !== "environment") return []
    const doubts = [wrongUnit(option, millisOf(value), source), noEffect(option, options, service)]
    return doubts.flatMap((doubt) =>
      doubt === undefined ? [] : `Policy ${show(service.policyName)}: ${option} ${doubt}`
    )
  })
}

/** `500m` is one slip away from `500ms`. */
const wrongUnit = (option: string, millis: number, source: string): string | undefined =>
  WAITS.test(option) && millis > LONGEST_PLAUSIBLE_WAIT && millis !== Infinity
    ? `is ${showMillis(millis)} in the ${source}, which is over an hour; "m" is minutes and "ms" is milliseconds`
    : undefined

const noEffect = (
  option: string,
  { bulkhead, circuitBreaker: breaker, retry }: Options,
  service: Declaration
): string | undefined => {
  const windowCalls = breaker?.window !== undefined && "calls" in breaker.window ? breaker.window.calls : Infinity
  const hasQueue = (bulkhead?.maxQueue ?? Number(service["~queuesByDefault"] === true)) > 0
  const rules: ReadonlyArray<readonly [options: RegExp, isInert: boolean, why: string]> = [
    [/^bulkhead\.maxWait$/, !hasQueue, "maxQueue is 0, so calls of equal priority and standing never wait"],
    [/^circuitBreaker\.minimumCalls$/, (breaker?.minimumCalls ?? 0) > windowCalls, "it is cut to window.calls"],
    [/^retry\.(?:maxRetryAfter|backoff\.(?:base|factor|max))$/, retry?.maxAttempts === 1, "maxAttempts is 1"]
  ]
  const rule = rules.find(([pattern, isInert]) => isInert && pattern.test(option))
  return rule && `has no effect: ${rule[2]}`
}
