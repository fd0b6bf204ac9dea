/** The one set of rules that turns facts into a judgement, whichever client they came from. */
import { factsInBody } from "./body.ts"
import type { Facts, Headers, Meaning } from "./Facts.ts"
import { isKeyed, isRead, meaningOfStatus } from "./http.ts"
import {
  type Applied,
  CANCELLED,
  FAILURE,
  IGNORED,
  judged,
  type Judgement,
  REFUSED,
  TIMED_OUT,
  type WallClock
} from "./Judgement.ts"
import { readingsIn } from "./readings.ts"
import { retryAfterIn } from "./retryAfter.ts"

const applied = "seemsNone"
const isDependencysFault = true

/** None says that an attempt provably had no effect, since the work may have done other things before it failed. */
export const JUDGEMENTS: Readonly<Record<Meaning, Judgement>> = {
  answer: IGNORED,
  unauthorized: judged("ignored", { applied, status: 401 }),
  forbidden: judged("ignored", { status: 403 }),
  duplicate: judged("ignored", { applied }),
  contention: judged("ignored", { applied, retry: true }),
  throttled: judged("overload", { applied, status: 429 }),
  // The provider is of no use until somebody pays, and another try will not change that.
  unpaid: judged("failure", { applied, isDependencysFault, retry: false, status: 402 }),
  full: judged("overload", { applied, isDependencysFault }),
  unavailable: judged("overload", { isDependencysFault }),
  down: judged("failure", { isDependencysFault }),
  unreachable: judged("failure", { applied, isDependencysFault }),
  untrusted: judged("failure", { applied, isDependencysFault, retry: false }),
  misconfigured: judged("failure", { retry: false }),
  failed: FAILURE,
  timeout: TIMED_OUT,
  aborted: CANCELLED,
  // It is neither trouble nor a sign that the dependency is alive.
  heldBack: { ...REFUSED, retry: true }
}

/** Gives nothing if the facts do not say what happened. */
export const judgeFacts = (facts: Facts, clock: WallClock): Judgement | undefined => {
  const { headers = {} } = facts
  const body = factsInBody(facts.body)
  const status = facts.status ?? body.status
  const mayBeQuota = status === 403 || status === 429 || facts.meaning === "throttled"
  const asked =
    (facts.headers && retryAfterIn(headers, clock)) || body.wait || (mayBeQuota ? untilQuotaIsBack(headers, clock) : 0)
  // GitHub, for one, says 403 where others say 429. It is known by the wait that comes with it.
  const byStatus = status === undefined ? undefined : meaningOfStatus(status === 403 && asked > 0 ? 429 : status)
  const meaning = body.meaning ?? facts.meaning ?? byStatus ?? impliedBy(facts)
  if (meaning === undefined) return undefined
  const usual = JUDGEMENTS[meaning]
  const mayChange = usual.retry || usual.ending === "ignored"
  return {
    ...usual,
    applied: appliedBy(usual, status, facts),
    retry: mayChange && (facts.retry ?? shouldRetry(headers) ?? usual.retry),
    retryAfter: Math.max(asked, facts.wait ?? 0),
    status: usual.status ?? status
  }
}

/** For an error of the user's own, which has only an `isRetryable` or a wait. */
const impliedBy = ({ retry, wait = 0 }: Facts): Meaning | undefined =>
  retry === false ? "answer" : retry || wait > 0 ? "failed" : undefined

/** How long until each quota that is used up has room again. One that comes back bit by bit has some before it is full. */
const untilQuotaIsBack = (headers: Headers, clock: WallClock): number => {
  const usedUp = readingsIn(headers, clock).filter(({ remaining }) => remaining < 1)
  return Math.max(0, ...usedUp.map(({ isGradual, limit = 1, resetIn }) => (isGradual ? resetIn / limit : resetIn)))
}

/** The server's own word on whether another try is worth making. It never makes a write safe to repeat. */
const shouldRetry = (headers: Headers): boolean | undefined => {
  if (headers["grpc-retry-pushback-ms"]?.startsWith("-")) return false
  const word = (headers["x-should-retry"] ?? headers["stripe-should-retry"])?.trim().toLowerCase()
  return word === "true" ? true : word === "false" ? false : undefined
}

/** A read has no effect to be in doubt about, so its latest answer is always the best one. */
const appliedBy = (
  usual: Judgement,
  status: number | undefined,
  { headers = {}, request, seemsUndone }: Facts
): Applied => {
  if (request !== undefined && isRead(request)) return "unknown"
  if (request !== undefined && status === 409 && isKeyed(request) && shouldRetry(headers) !== false)
    return "awaitsEarlier"
  return seemsUndone || status === 408 ? "seemsNone" : usual.applied
}
