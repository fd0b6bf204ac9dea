import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Check, Finding } from "../../Health.ts"
import { unready } from "./findings.ts"

const LONGEST_MESSAGE = 200

/**
 * A check as probes see it. Probes that overlap share one run, and none waits past the limit, so a check that cannot
 * be interrupted neither holds up the answer nor piles up.
 */
export const boundedCheck = (
  name: string,
  check: Check<Scope.Scope>,
  limit: Duration.Duration,
  context: Context.Context<never>
): Effect.Effect<ReadonlyArray<Finding>> => {
  const failed = (message: string): ReadonlyArray<Finding> => [
    unready("checkFailed", message.slice(0, LONGEST_MESSAGE), name)
  ]
  const inTime = Effect.timeoutOrElse({
    duration: limit,
    orElse: () => Effect.succeed(failed(`no answer within ${Duration.format(limit)}`))
  })
  const run = Effect.matchCause(Effect.scoped(check), {
    onSuccess: (value) => (value === false ? failed("the check gave false") : []),
    onFailure: (cause) => failed(Cause.prettyErrors(cause)[0]?.message || "the check failed")
  }).pipe(inTime)

  let latest: Fiber.Fiber<ReadonlyArray<Finding>> | undefined
  return Effect.suspend(() => {
    if (latest === undefined || latest.pollUnsafe() !== undefined) latest = Effect.runForkWith(context)(run)
    return inTime(Fiber.join(latest))
  })
}
