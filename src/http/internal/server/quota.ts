/** A limit for each tenant, which is asked before anything else is spent on a request. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { rateLimited, resolve, runnerFor, shortened, stateOf, Timer } from "../../../internal/kit.ts"
import type { Any, Source } from "../../../Policy.ts"
import { type EntranceConfig, invalid, type SharedQuotaConfig } from "./options.ts"

/** Runs the work if the tenant is within its quota, and tells where the tenant stands either way. */
export type Quota = <A>(key: string, work: Effect.Effect<A, unknown>, tell: Tell) => Effect.Effect<A, unknown>

type Tell = (headers: Readonly<Record<string, string>>) => void

/** Makes a key of whatever a caller sent. Callers who sent nothing share one. */
export const keyOf = (id: string): string => shortened(id) || "(none)"

export const quotaOf = Effect.fnUntraced(function* (given: NonNullable<EntranceConfig["quota"]>) {
  if (Predicate.hasProperty(given, "limiter")) return yield* sharedQuota(given as SharedQuotaConfig)
  const policy = yield* resolve(given as Source)
  return stateOf(policy).kind === "keyed" ? keyedQuota(policy) : yield* invalid("quota", "expected a keyed policy")
})

/** The fields of the IETF's draft. Times are in milliseconds. The policy's own name is not the public's business. */
const headersFor = (limit: number, per: number, remaining: number, resetAfter: number): Record<string, string> => ({
  "ratelimit-policy": `"default";q=${limit};w=${Math.ceil(per / 1000)}`,
  ratelimit: `"default";r=${Math.max(0, Math.floor(remaining))};t=${Math.ceil(resetAfter / 1000)}`
})

/** How a request ends says nothing about the quota. */
const ONCE = {
  runsOnce: true,
  isLocal: true,
  classify: (exit: Exit.Exit<unknown, unknown>) => (exit._tag === "Success" ? "success" : "ignore")
} as const

const keyedQuota = (policy: Any): Quota => {
  const members = stateOf(policy) as Extract<ReturnType<typeof stateOf>, { kind: "keyed" }>
  return (key, work, tell) => {
    let hasTold = false
    const tellOnce = (refusal?: unknown): void => {
      const rate = hasTold ? undefined : members.rateOf(key)
      hasTold = true
      // Clients slow down when they hear of a quota, so one that is only observed is kept from them.
      if (rate === undefined || rate.config.observeOnly) return
      const { limit, per } = rate.config.rateLimit!
      const wait = Predicate.hasProperty(refusal, "retryAfter") ? refusal.retryAfter : rate.restedIn
      tell(headersFor(limit, per, rate.available, Duration.toMillis(wait as Duration.Input)))
    }
    const admitted = Effect.suspend(() => (tellOnce(), work))
    return Effect.tapError(runnerFor(policy, key).protect(admitted, ONCE), (error) =>
      Effect.sync(() => tellOnce(error))
    )
  }
}

/** How long the store may take to answer, and for how long it is left alone after it has failed, in milliseconds. */
const STORE_TIMEOUT = 250
const STORE_REST = 1000

/** A stall of this process uses up only one step, so a tenant cannot switch the quota off with a heavy request. */
const STEPS = 5
const storeIsLate = /* @__PURE__ */ Effect.suspend(() =>
  Effect.flatMap(Effect.replicateEffect(Effect.sleep(STORE_TIMEOUT / STEPS), STEPS), () =>
    Effect.fail(new Cause.TimeoutError(`no answer in ${STORE_TIMEOUT} ms`))
  )
)

/** While the store is down requests go through uncounted, since a quota must not take the service down with it. */
const sharedQuota = Effect.fnUntraced(function* ({ limit: limitFor, limiter: given, name, per }: SharedQuotaConfig) {
  const limiter = Context.isKey(given) ? yield* given : given
  const timer = Timer.of(yield* Effect.context<never>())
  const subject = `The store of the quota ${JSON.stringify(name)}`
  let restsUntil: number | undefined = undefined

  const storeFailed = (cause: Cause.Cause<unknown>): Effect.Effect<void> => {
    const isNews = restsUntil === undefined
    restsUntil = timer.now() + STORE_REST
    return isNews ? Effect.logWarning(`${subject} has failed, so nobody is limited:`, Cause.squash(cause)) : Effect.void
  }
  const storeAnswered = (): Effect.Effect<void> => {
    const isNews = restsUntil !== undefined
    restsUntil = undefined
    return isNews ? Effect.logInfo(`${subject} is back`) : Effect.void
  }

  const quota: Quota = (key, work, tell) => {
    if (restsUntil !== undefined && timer.now() < restsUntil) return work
    // One request finds out whether the store is back, and the others do not wait with it.
    if (restsUntil !== undefined) restsUntil = timer.now() + STORE_REST
    const limit = typeof limitFor === "number" ? limitFor : limitFor(key)
    if (!Number.isInteger(limit) || limit < 0) return invalid("quota", `expected a whole limit, got ${limit}`)
    const consume = limiter.consume({ key: `${name}:${key}`, limit, window: per, algorithm: "token-bucket" })
    return Effect.matchCauseEffect(Effect.raceFirst(consume, storeIsLate), {
      onSuccess: ({ remaining, resetAfter }) => {
        tell(headersFor(limit, per, remaining, Duration.toMillis(resetAfter)))
        return Effect.andThen(storeAnswered(), work)
      },
      onFailure: (cause) => {
        const error = cause.reasons.find(Cause.isFailReason)?.error
        if (error?._tag !== "RateLimiterError" || error.reason._tag !== "RateLimitExceeded") {
          return Effect.andThen(storeFailed(cause), work)
        }
        const wait = Duration.toMillis(error.reason.retryAfter)
        tell(headersFor(limit, per, 0, wait))
        return Effect.andThen(storeAnswered(), Effect.fail(rateLimited(name, wait)))
      }
    })
  }
  return quota
})
