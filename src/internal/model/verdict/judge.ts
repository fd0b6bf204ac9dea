/** The one verdict on an attempt, which the breaker, retries, hedges, fallbacks and the HTTP client all go by. */
import * as Cause from "effect/Cause"
import type * as Exit from "effect/Exit"
import { format } from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import type { Classify, Verdict } from "../../../Options.ts"
import { millisOf } from "../duration.ts"
import type { Ending } from "../Ending.ts"
import { isRefusal, isTimeout } from "../guards.ts"
import { failureOf, fieldOf, timeoutIn } from "./causes.ts"
import { ownWait } from "./factsOf.ts"
import {
  CANCELLED,
  DEFECT,
  FAILURE,
  IGNORED,
  isTrouble,
  judged,
  type Judgement,
  REFUSED,
  SUCCESS,
  TIMED_OUT,
  type WallClock
} from "./Judgement.ts"
import { recognize } from "./recognize.ts"
import { drop, judgeValue } from "./returned.ts"
import type { Told } from "./Told.ts"

/** An adapter's knowledge of its own values and errors. It goes before the general rules. */
export type Usual = (exit: Exit.Exit<unknown, unknown>, clock: WallClock) => Judgement | undefined

/** How one call's attempts are judged. */
export interface Rules {
  readonly classify: Classify<never, never> | undefined
  readonly expected: ReadonlyArray<string> | undefined
  readonly usual: Usual | undefined
  readonly clock: WallClock
  /** A fallback around the call, which goes by the user's rules too. */
  readonly told?: Told | undefined
  /** Whether a value, an error or a defect is known to say nothing against the dependency, however bad it looks. */
  excuses?(result: unknown): boolean
}

const ENDINGS: ReadonlyMap<unknown, Ending> = new Map([
  ["success", "success"],
  ["failure", "failure"],
  ["overload", "overload"],
  ["ignore", "ignored"]
])

/** Throws if the user's `classify` does, or gives something that is not a verdict. */
export const judge = (exit: Exit.Exit<unknown, unknown>, rules: Rules): Judgement => {
  const isPlain = rules.classify === undefined && rules.usual === undefined
  if (exit._tag === "Success" && isPlain && judgeValue(exit.value, rules.clock) === SUCCESS) return SUCCESS
  const failure = failureOf(exit)
  const isError = exit._tag === "Failure"
  if (isError) {
    if (Cause.hasDies(exit.cause)) return isExcused(exit.cause, rules) ? IGNORED : DEFECT
    if (!Cause.hasFails(exit.cause)) return CANCELLED
    if (isRefusal(failure)) return REFUSED
    if (isTimeout(failure)) return isExcused(exit.cause, rules) ? IGNORED : TIMED_OUT
  }
  const adapters = rules.usual?.(exit, rules.clock)
  const usual = adapters ?? byGeneralRules(failure, isError, rules)
  const verdict =
    (rules.classify as Classify | undefined)?.(exit) ?? (isError && isExpected(failure, rules) ? "success" : undefined)
  const judgement = verdict === undefined ? usual : overruled(usual, verdict, exit)
  if (
    verdict !== undefined &&
    Predicate.isObject(failure) &&
    (isError || judgement.ending !== "success" || usual.ending !== "success")
  ) {
    rules.told?.note(failure, judgement.ending)
  }
  if (isError)
    return judgement.ending === "failure" && timeoutIn(exit) ? { ...judgement, ending: "timeout" } : judgement
  // An adapter looks after its own responses.
  return adapters === undefined && (judgement.retry || usual !== SUCCESS)
    ? { ...judgement, drop: () => drop(failure) }
    : judgement
}

const byGeneralRules = (result: unknown, isError: boolean, rules: Rules): Judgement => {
  if (rules.excuses?.(result)) return isError ? IGNORED : SUCCESS
  return isError ? (recognize(result, rules.clock) ?? FAILURE) : judgeValue(result, rules.clock)
}

const isExcused = ({ reasons }: Cause.Cause<unknown>, rules: Rules): boolean =>
  reasons.every((each) => each._tag === "Interrupt" || rules.excuses?.(each._tag === "Die" ? each.defect : each.error))

const isExpected = (error: unknown, { expected }: Rules): boolean =>
  expected !== undefined && expected.includes((fieldOf(error, "_tag") ?? error) as string)

/** What the verdict leaves unsaid about the wait, and about whether anything happened, stays as it was. */
const overruled = (usual: Judgement, verdict: Verdict, exit: Exit.Exit<unknown, unknown>): Judgement => {
  const { health, notApplied, retry, retryAfter } = (
    Predicate.isObject(verdict) ? verdict : { health: verdict }
  ) as Exclude<Verdict, string>
  const ending = ENDINGS.get(health)
  // A bad value can ask for a wait, as an error can.
  const asked = exit._tag === "Success" && ending !== "success" ? ownWait(exit.value) : undefined
  const wait = retryAfter === undefined ? (asked ?? usual.retryAfter) : millisOf(retryAfter)
  if (ending === undefined || !isFlag(retry) || !isFlag(notApplied) || !(wait >= 0)) {
    const expected =
      '"success", "failure", "overload", "ignore", { health, retry, notApplied, retryAfter } or undefined'
    throw new TypeError(`classify: expected ${expected}, got ${format(verdict)}`)
  }
  const applied = notApplied ? "none" : notApplied === false && usual.applied === "none" ? "seemsNone" : usual.applied
  const judgement = judged(ending, {
    applied,
    isDependencysFault: isTrouble(ending) && usual.isDependencysFault,
    retryAfter: wait,
    status: usual.status
  })
  // Such as a server that said not to retry. Only a verdict that speaks of retrying overrules that.
  const isFinal = isTrouble(usual.ending) && !usual.retry
  return { ...judgement, retry: retry ?? (judgement.retry && !isFinal) }
}

const isFlag = (value: unknown): boolean => value === undefined || typeof value === "boolean"
