/** The `fallback` of one `run`. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { countFallback, failingIfDown, isBadResponse, listeningTo, meaningOfError } from "../../internal/kit.ts"
import type { RunOptions } from "../Runner.ts"
import { surroundings, toPromise } from "./ambient.ts"

type Work = Effect.Effect<unknown, unknown>
type Call = RunOptions<unknown, unknown>

/** Most errors of promise code are plain ones, so unlike `Fallback.whenDown` it takes one that says nothing for a failure. */
export const withFallback = (
  work: Work,
  name: string,
  context: Context.Context<never>,
  call: Call
): Promise<unknown> => {
  const { request } = surroundings()
  let answered: Promise<unknown> | undefined
  // The request may end while the fallback is running, which must not start it again.
  const answer = (error: unknown): Work =>
    Effect.andThen(
      countFallback(name, answered === undefined ? 1 : 0),
      Effect.promise(() => (answered ??= (async () => call.fallback!(error))()))
    )
  const caught = listeningTo(work, (listened, told) => {
    const isDown = (error: unknown): boolean =>
      ["outage", "unknown"].includes(meaningOfError(error, told)) || isBadResponse(error, told)
    return Effect.andThen(countFallback(name, 0), Effect.catchIf(failingIfDown(listened, told), isDown, answer))
  })
  const result = toPromise(caught, context, call)
  if (request === undefined) return result
  // Whoever gives a fallback expects no rejection, and one that nobody is awaiting yet would end the process.
  return result.catch((error: unknown) =>
    error !== undefined && error === request.reason ? toPromise(answer(error), context, call) : Promise.reject(error)
  )
}
