import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import type * as Tracer from "effect/Tracer"
import type { DeepMutable } from "effect/Types"
import type { Refusal, Timeout } from "../../Errors.ts"
import type { Decision, Event, SettingChange } from "../../Event.ts"
import type { RecentCalls, Outcome, Snapshot, Totals } from "../../Snapshot.ts"
import { Histogram } from "../collections/Histogram.ts"
import type { Ending } from "../model/Ending.ts"
import { describeError } from "../model/errorTag.ts"
import { NO_TENANT, tenantIn } from "../model/tenant.ts"
import { failureOf } from "../model/verdict/causes.ts"
import { isTrouble } from "../model/verdict/Judgement.ts"
import type { Score } from "../runner/Gate.ts"
import { causeIn, Diagnosis, waitedInVain } from "./Diagnosis.ts"
import { Hold, type Holder } from "./Hold.ts"
import { KeyLog } from "./KeyLog.ts"
import { logOf } from "./log.ts"
import { Subscription } from "./Subscription.ts"
import { type Symptom, Symptoms, type Trouble } from "./Symptoms.ts"
import { TenantTally } from "./TenantTally.ts"
import { trace } from "./trace.ts"
import type { Timer } from "../time/Timer.ts"

type Listener = (decision: Decision) => void

interface LastAttempt extends Score {
  readonly call: { readonly options: { readonly isLocal?: boolean | undefined } | undefined }
}

export const noTotals = (): DeepMutable<Totals> => ({
  calls: { success: 0, failure: 0, ignored: 0, cancelled: 0 },
  refusals: { CircuitOpen: 0, BulkheadFull: 0, RateLimited: 0 },
  timeouts: { attempt: 0, deadline: 0, connect: 0, write: 0, read: 0 },
  wouldRefuse: { CircuitOpen: 0, BulkheadFull: 0, RateLimited: 0 },
  wouldTimeOut: { attempt: 0, deadline: 0, connect: 0, write: 0, read: 0 },
  transitions: { Closed: 0, Open: 0, HalfOpen: 0 },
  attempts: 0,
  retries: 0,
  retriesSkipped: { attempts: 0, budget: 0, deadline: 0, circuitOpen: 0, retryAfter: 0, refused: 0, stillRunning: 0 },
  hedges: 0,
  hedgesWon: 0
})

export const addTotals = <T extends object>(sum: T, counts: T): T => {
  for (const name in counts) {
    const count = counts[name]
    if (typeof count === "number") (sum[name] as number) += count
    else addTotals(sum[name] as object, count as object)
  }
  return sum
}

/** Takes a policy's decisions to its counters, the caller's span, the log and any subscribers. */
export class Reporter {
  totals = noTotals()
  readonly attemptLatency: Histogram
  /** Only of attempts that had to wait for a slot. */
  readonly queueLatency: Histogram
  /** How long streams have kept their slots after opening, in all. `attemptLatency` has only the time to open. */
  streamMillis = 0
  /** Calls that have begun and not ended. */
  inFlight = 0
  /** Attempts that have started and not finished. */
  unfinished = 0
  /** The tag of the latest error that was the dependency's. */
  lastError: string | undefined = undefined
  readonly symptoms: Symptoms = new Symptoms(this)
  readonly timer: Timer
  private readonly diagnosis = new Diagnosis()
  private whole: Reporter | undefined = undefined
  private parts: Set<Reporter> | undefined = undefined
  private key: string | undefined = undefined
  private tenants: TenantTally | undefined = undefined
  private hold: Hold | undefined = undefined
  private keyLog: KeyLog | undefined = undefined
  private lingeringNow = 0
  private noneLingers: Latch.Latch | undefined = undefined
  private listeners: ReadonlyArray<Listener> = []
  private watchers: ReadonlyArray<Listener> = []
  private readonly policy: string
  private readonly context: Context.Context<never>
  private subscribers: Set<Subscription> | undefined = undefined
  /** Calls that began while the policy only observed may end after that. */
  private hasStoppedObserving = false
  private closed = false

  constructor(policy: string, context: Context.Context<never>, timer: Timer) {
    this.policy = policy
    this.context = context
    this.timer = timer
    this.attemptLatency = new Histogram(timer.now())
    this.queueLatency = new Histogram(this.attemptLatency.since)
  }

  /** Attempts that were told to stop and are still running. */
  get lingering(): number {
    return this.lingeringNow
  }

  get events(): Stream.Stream<Event> {
    const subscribe = Effect.sync(() => {
      const subscription = new Subscription()
      if (this.closed) subscription.end()
      else (this.subscribers ??= new Set()).add(subscription)
      return subscription
    })
    const subscribed = Effect.acquireRelease(subscribe, (each) => Effect.sync(() => this.subscribers?.delete(each)))
    return Stream.unwrap(Effect.map(subscribed, ({ take }) => Stream.fromPull(Effect.succeed(take))))
  }

  /** `listener` is told of each decision as it is made, until the returned function is called. */
  listen(listener: Listener): () => void {
    this.listeners = [...this.listeners, listener]
    return () => void (this.listeners = this.listeners.filter((other) => other !== listener))
  }

  /** Like `listen`, but `watcher` is also told of what the policy's keys or endpoints decide. */
  watch(watcher: Listener): () => void {
    this.watchers = [...this.watchers, watcher]
    return () => void (this.watchers = this.watchers.filter((other) => other !== watcher))
  }

  report(decision: Decision, span: Tracer.AnySpan | undefined): void {
    const { key } = this
    this.count(decision)
    // Decisions are made inside timers and gates, where a tracer that throws would leave a call hanging.
    if (span?._tag === "Span" && span.sampled) Result.try(() => trace(span, decision, this.policy, this.timer.clock))
    this.publish(decision)
    for (const listener of this.listeners) listener(decision)
    if (key !== undefined && decision._tag !== "Reconfigured") this.whole!.publish({ ...decision, key } as Decision)
    const log = this.lineFor(decision)
    if (log !== undefined) Effect.runForkWith(this.context)(log)
  }

  /** This is one key's or endpoint's reporter. Keys that each fail a little must still add up to a policy that is failing. */
  partOf(whole: Reporter, key: string): void {
    this.whole = whole
    this.key = key
    this.attemptLatency.whole = whole.attemptLatency
    this.queueLatency.whole = whole.queueLatency
    ;(whole.parts ??= new Set()).add(this)
  }

  /** Its key or endpoint has gone. The whole keeps its counts, and gets any that calls still running there add. */
  leave(): void {
    if (this.whole!.parts!.delete(this)) this.totals = addTotals(this.whole!.totals, this.totals)
  }

  /** A copy of its counts, with those of its keys or endpoints. */
  withParts(): Pick<Snapshot, "inFlight" | "lingering" | "totals"> {
    const sum = { inFlight: 0, lingering: 0, totals: noTotals() }
    for (const { inFlight, lingering, totals } of [this, ...(this.parts ?? [])])
      addTotals(sum, { inFlight, lingering, totals })
    return sum
  }

  /** Counts a call, or a refusal, for its caller's tenant if it has one. */
  countTenant(what: "calls" | "refusals", caller: Fiber.Fiber<unknown, unknown> | undefined): void {
    const tenant = caller === undefined ? NO_TENANT : tenantIn(caller.context)
    if (tenant === NO_TENANT) return
    const reporter = this.whole ?? this
    reporter.tenants ??= new TenantTally(reporter.timer)
    reporter.tenants[what].add(tenant.id)
  }

  attemptStarted(now: number): void {
    this.totals.attempts++
    this.unfinished++
    if (this.diagnosis.beginsInSilence(now)) this.addSymptom("callsHanging", undefined)
  }

  /** For a stream, that is when it opens. */
  attemptDecided(latency: number, now: number): void {
    this.attemptLatency.record(latency, now)
    this.diagnosis.endSilence()
  }

  /** A call has ended. `last` is the attempt that it ended with, if any had started. */
  countCall(outcome: Outcome, last: LastAttempt | undefined): void {
    this.totals.calls[outcome]++
    if (outcome === "failure") return this.countSymptom("callsFailing", this.lastError)
    // A call is counted on its caller's fiber.
    if (last === undefined) return waitedInVain(Fiber.getCurrent()) ? this.countSymptom("callsCutOff") : undefined
    const wasAwaitingRetry = outcome === "cancelled" && isTrouble(last.judgement.ending)
    const symptom = wasAwaitingRetry ? "callsCutOff" : this.diagnosis.of(last, last.call.options?.isLocal === true)
    if (symptom !== undefined || outcome !== "cancelled") this.countSymptom(symptom, symptom && causeIn(last))
  }

  /** A caller has got a refusal. One whose retry is refused gets the earlier result, and is counted by that. */
  countRefusedCall(error: Refusal): void {
    // An open circuit is a finding in itself.
    if (error._tag === "CircuitOpen") return
    const isProviders = error._tag === "RateLimited" && this.hold !== undefined && this.timer.now() < this.hold.until
    this.symptoms.count("callsRefused", isProviders ? "RateLimited by the provider" : causeOfRefusal(error))
  }

  /** Calls are held back because the dependency has said so. */
  askedToWait(by: Holder, until: number, now: number): void {
    this.hold ??= new Hold(this)
    this.hold.hear(by, until, now)
  }

  /** What its counts and its dependency's answers show to be wrong. */
  troubles(): ReadonlyArray<Trouble> {
    return [...this.symptoms.troubles(), ...(this.hold?.troubles() ?? [])]
  }

  /** This is an endpoint's reporter. It has attempts, and their calls are the balancer's. */
  countAttempt(attempt: Score): void {
    if (isTrouble(attempt.ending)) return this.symptoms.count("attemptsFailing", attempt.errorTag)
    const symptom = this.diagnosis.of(attempt, false)
    if (symptom !== undefined || attempt.ending !== "cancelled")
      this.symptoms.count(symptom, symptom && causeIn(attempt))
  }

  /** The policy only observes. If it acted, a call would have met this error. */
  countWould(error: Refusal | Timeout): void {
    if (error._tag === "Timeout") this.totals.wouldTimeOut[error.phase]++
    else this.totals.wouldRefuse[error._tag]++
    if (!this.hasStoppedObserving) this.addSymptom("wouldAct", error._tag)
  }

  /** An attempt has ended in something other than success. */
  noteEnding(ending: Ending, exit: Exit.Exit<unknown, unknown>): void {
    if (ending === "timeout") this.noteError("Timeout")
    else if (ending === "defect") this.noteError("defect")
    else if (isTrouble(ending)) this.noteError(describeError(failureOf(exit)))
  }

  /** How calls went lately, if a good share of them are failing. */
  failing(): RecentCalls | undefined {
    return this.symptoms.tally("callsFailing")
  }

  /** Tells only the subscribers and the watchers. */
  private publish(decision: Decision): void {
    for (const watcher of this.watchers) watcher(decision)
    if (!this.subscribers?.size) return
    const event = { policy: this.policy, at: this.timer.clock.currentTimeMillisUnsafe(), ...decision }
    for (const subscriber of this.subscribers) subscriber.offer(event)
  }

  addLingering(count: number): void {
    this.lingeringNow += count
    if (this.lingeringNow === 0) this.noneLingers?.openUnsafe()
  }

  untilNoneLingers(): Effect.Effect<void> {
    const own = Effect.suspend(() =>
      this.lingeringNow === 0 ? Effect.void : (this.noneLingers = Latch.makeUnsafe()).await
    )
    return Effect.all([own, ...[...(this.parts ?? [])].map((part) => part.untilNoneLingers())], { discard: true })
  }

  counts(): Pick<Snapshot, "inFlight" | "lingering" | "totals" | "failing" | "tenants"> {
    const failing = this.failing()
    return { ...this.withParts(), ...(failing && { failing }), ...(this.tenants && { tenants: this.tenants.state() }) }
  }

  close(): void {
    this.closed = true
    for (const subscriber of this.subscribers ?? []) subscriber.end()
  }

  private lineFor(decision: Decision): Effect.Effect<void> | undefined {
    const { key, policy, whole } = this
    const line = logOf(decision, policy)
    if (line === undefined || whole === undefined) return line
    const named = Effect.annotateLogs(line, { key })
    // What an operator did is always on record.
    if (decision._tag === "Forced" || decision._tag === "Reset") return named
    return (whole.keyLog ??= new KeyLog(policy)).pass(named, this.timer.now())
  }

  private countSymptom(symptom: Symptom | undefined, cause?: string): void {
    this.symptoms.count(symptom, cause)
    this.whole?.symptoms.count(symptom, cause)
  }

  private addSymptom(symptom: Symptom, cause: string | undefined): void {
    this.symptoms.add(symptom, cause)
    this.whole?.symptoms.add(symptom, cause)
  }

  private noteError(tag: string | undefined): void {
    this.lastError = tag
    this.whole?.noteError(tag)
  }

  private noteChanges(changes: ReadonlyArray<SettingChange>): undefined {
    const change = changes.find(({ option }) => option === "observeOnly")
    if (change === undefined) return
    this.hasStoppedObserving = change.to !== true
    if (!this.hasStoppedObserving) return
    this.symptoms.dismiss("wouldAct")
    // Any key that still observes will raise it again.
    this.whole?.symptoms.dismiss("wouldAct")
  }

  private count(decision: Decision): number | undefined {
    const { totals } = this
    switch (decision._tag) {
      case "Refused":
        // A refusal is always reported on its caller's fiber.
        this.countTenant("refusals", Fiber.getCurrent())
        return totals.refusals[decision.error._tag]++
      case "TimedOut":
        this.noteError("Timeout")
        return totals.timeouts[decision.error.phase]++
      case "StateChanged":
        return totals.transitions[decision.to]++
      case "Retried":
        // Its caller will not hear of the attempt that failed.
        this.addSymptom("attemptsFailing", describeError(decision.error))
        return totals.retries++
      case "RetrySkipped":
        return totals.retriesSkipped[decision.reason]++
      case "Hedged":
        return totals.hedges++
      case "HedgeWon":
        return totals.hedgesWon++
      case "Reconfigured":
        return this.noteChanges(decision.changes)
      default:
        return undefined
    }
  }
}

/** `BulkheadFull` would send its reader to the slots, so one that is about something else goes by its reason. */
const causeOfRefusal = (error: Refusal): string =>
  error._tag === "BulkheadFull" && error.reason !== "queueFull" && error.reason !== "waitExpired"
    ? error.reason
    : error._tag
