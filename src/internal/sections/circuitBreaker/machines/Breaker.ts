import { List } from "../../../collections/List.ts"
import { Culprits } from "./Culprits.ts"
import { Evidence } from "./Evidence.ts"
import { Probes } from "./Probes.ts"
import { byWindow, type Rule } from "./Rule.ts"
import { Ticket } from "./Ticket.ts"
import { CountWindow, Tally, TimeWindow, type Window } from "./Window.ts"

export type State = "Closed" | "Open" | "HalfOpen"

/** Times are in milliseconds. Exactly one of `windowCalls` and `windowTime` is set. */
export interface BreakerConfig {
  /** Set when the user gave no `window`. `Evidence` then decides, and the window only feeds snapshots. */
  readonly byEvidence: boolean
  readonly windowCalls: number | undefined
  readonly windowTime: number | undefined
  readonly minimumCalls: number
  readonly failurePercent: number
  /** `Infinity` when off. */
  readonly slowCall: number
  readonly slowPercent: number
  readonly openBase: number
  readonly openMax: number
  /** How long callers are told to wait while the circuit is held open by hand. */
  readonly forcedWait: number
  /** `undefined` lets the traffic size each round. */
  readonly trialCalls: number | undefined
  readonly trialTimeout: number
  readonly observeOnly: boolean
}

/** Rounds grow with the traffic, so a busy caller soon finds a partial recovery and a quiet one adds little load. */
const REFUSALS_PER_TRIAL = 50
const LARGEST_ROUND = 100
/** It takes many trials to judge a share, so with a threshold the rounds start at this, and halve. */
const FIRST_ROUND = 20

/** What became of a call. A request cannot be to blame for an `"outage"`, and may be for a `"failure"`. */
export type Result = "success" | "ignored" | "failure" | "outage"

/** No method changes the state more than once, so whoever calls one sees every transition by looking afterwards. */
export class Breaker {
  config: BreakerConfig
  /** As of the last call. `stateAt` also accounts for time that has passed since. */
  state: State = "Closed"
  forced = false
  /** The state was taken from outside, and not from this breaker's own results. */
  imposed = false
  window: Window
  openUntil = 0
  /** The size of this round of trials, which new settings do not change. */
  roundSize = 0
  /** Set while the trials are judged outside: how many of this round's may run here. */
  trialPlaces: number | undefined = undefined
  rule: Rule
  turns = 0
  /** Whose call was the latest to be stuck. */
  stuckTenant = ""
  /** Made when a call first has a tenant. */
  private culprits: Culprits | undefined = undefined
  private readonly probes = new Probes()
  /** The turn of the first call to start since the circuit was last closed. */
  private firstProbeTurn = 0
  /** Calls refused since the last round of trials began. */
  private refused = 0
  /** A trial of this round has outlasted `trialTimeout`. */
  private trialsHang = false
  private running = 0
  /** Calls still running although they are past `slowCall` or have timed out. */
  private stuck = 0
  private failedRounds = 0
  private readonly trials = new Set<Ticket>()
  /** Running calls that may yet pass `slowCall`, oldest first. */
  private readonly watched = new List<Ticket>()

  constructor(config: BreakerConfig) {
    this.config = config
    this.rule = ruleOf(config)
    this.window = this.emptyWindow()
  }

  /** It is read while a call is being recorded, which still counts as running. */
  get unanswered(): number {
    return this.running - this.stuck - 1
  }

  stateAt(now: number): State {
    return this.state === "Open" && !this.forced && now >= this.openUntil ? "HalfOpen" : this.state
  }

  /** Whether the circuit is open and enforcing it. */
  isRefusing(now: number): boolean {
    return this.stateAt(now) === "Open" && (this.forced || !this.config.observeOnly)
  }

  /** When a refused caller might be let in. Only an open period has a known end; the rest are estimates. */
  retryAfter(now: number): number {
    if (this.forced) return this.config.forcedWait
    return this.stateAt(now) === "Open"
      ? this.openUntil - now
      : Math.min(this.config.openBase, this.config.trialTimeout)
  }

  /** A call that `waits` loses nothing by a refusal, so it is never a probe. */
  admit(now: number, isFirst: boolean, waits: boolean, tenant = ""): Ticket | undefined {
    if (this.watched.size > 0) this.recordOverdue(now)
    if (this.state === "Closed") return new Ticket(this.window, isFirst, tenant, this.turns, now)
    if (this.stateAt(now) !== this.state) this.moveTo("HalfOpen", now, this.imposed)
    if (this.state === "HalfOpen" && this.hasTrialPlace(now)) {
      const ticket = new Ticket(this.window, isFirst, tenant, this.turns, now)
      this.trials.add(ticket)
      return ticket
    }
    const isOwn = !this.forced && !this.imposed
    const hasPass = !this.forced && this.culpritsFor(tenant)?.takePass(tenant, this.imposed) === true
    if (hasPass) this.probes.running++
    const isProbe = hasPass || (isOwn && isFirst && !waits && this.probes.tryTake(now, this.config))
    // A probe does a trial's work, so the next round has one fewer.
    this.refused += isProbe ? -REFUSALS_PER_TRIAL : 1
    if (!isProbe && (this.forced || !this.config.observeOnly)) return undefined
    return Object.assign(new Ticket(undefined, isFirst, tenant, this.turns, now), { isProbe })
  }

  /** False once the period in which the ticket was issued is over. A probe's lasts until the circuit closes. */
  isCurrent(ticket: Ticket): boolean {
    if (!ticket.isProbe) return ticket.window === this.window && this.state !== "Open"
    return this.state !== "Closed" && !this.forced && ticket.turn >= this.firstProbeTurn
  }

  isTrial(ticket: Ticket): boolean {
    return this.state !== "Closed" && this.isCurrent(ticket)
  }

  start(ticket: Ticket, now: number): void {
    ticket.since = now
    ticket.turn = this.turns++
    ticket.started = true
    this.running++
    if (this.config.slowCall !== Infinity) this.watched.push(ticket)
  }

  isSlow(latency: number): boolean {
    return latency > this.config.slowCall
  }

  record(ticket: Ticket, result: Result, latency: number, now: number, tenant = ticket.tenant): void {
    this.stopWatching(ticket)
    if (!this.isCurrent(ticket)) return
    const slow = this.isSlow(latency)
    const failed = result === "failure" || result === "outage"
    const culprits = this.culpritsFor(tenant)
    if (!failed && !slow) culprits?.answered(tenant, now)
    // A call that was counted as slow while it ran has been judged already.
    else if (result !== "ignored" && ticket.mark === undefined) {
      if (culprits?.failedAlone(tenant, now) && this.state === "Closed") return
    }
    if (failed) {
      this.probes.areDue = result === "failure" && this.isOneAnswerEnough
      if (ticket.isFirst && !ticket.isProbe) this.probes.spend(now, this.config)
    }
    if (result === "ignored") {
      if (slow) return
      if (this.state === "Closed") return this.rule.answered?.(ticket)
      if (!this.config.byEvidence || this.config.failurePercent < 100) return
    }
    if (ticket.isProbe) {
      if (failed || slow) return
      if (this.trialPlaces === undefined) return this.moveTo("Closed", now)
      // The outside judge hears of it as a trial.
      if (this.state === "Open") return
    }
    const mark = ticket.mark ?? this.window.record(failed, slow, now)
    if (failed && ticket.mark !== undefined) this.window.markFailed(mark, now)
    if (this.state !== "Closed") this.judgeRound(now)
    else if (this.rule.opensOn(this, now, ticket, failed, latency) && !this.forced) this.moveTo("Open", now)
    // The rule tells by its absence that this is the call's first result.
    ticket.mark = mark
  }

  /** This process was stalled for so long, which must not make its running calls slow. */
  excuse(millis: number): void {
    for (let ticket = this.watched.first; ticket !== undefined; ticket = ticket.next) ticket.since += millis
  }

  /** Whether every running call is past `slowCall` or has timed out. */
  allStuck(now: number): boolean {
    this.recordOverdue(now)
    return this.running > 0 && this.stuck >= this.running
  }

  /** A call that was stuck can answer after all, and go on, as a stream does. */
  setStuck(ticket: Ticket, stuck: boolean): void {
    this.stuck += Number(stuck) - Number(ticket.stuck)
    ticket.stuck = stuck
    if (stuck) this.stuckTenant = ticket.tenant
  }

  /** The call has no result to record, or has recorded it. A trial that recorded nothing gives its place back. */
  stopWatching(ticket: Ticket): void {
    if (this.watched.size > 0) this.watched.remove(ticket)
    if (this.state === "HalfOpen") this.trials.delete(ticket)
  }

  /** The call's work is over, or never began. */
  release(ticket: Ticket): void {
    this.stopWatching(ticket)
    if (ticket.isProbe) this.probes.running--
    if (ticket.started) this.running--
    if (ticket.stuck) this.stuck--
  }

  force(state: "Open" | "Closed", now: number, imposed = false): void {
    this.forced = true
    this.moveTo(state, now, imposed)
  }

  reset(now: number): void {
    this.forced = false
    this.rule = ruleOf(this.config)
    this.moveTo("Closed", now)
  }

  /** Opens on the word of an outside judge, who hands out the trials that follow and gives the verdict. */
  follow(openFor: number, now: number): void {
    this.moveTo("Open", now, this.imposed || this.state === "Closed")
    this.openUntil = now + openFor
    this.trialPlaces = 0
  }

  stopFollowing(now: number): void {
    this.trialPlaces = undefined
    if (this.state === "HalfOpen") this.judgeRound(now)
  }

  configure(config: BreakerConfig): void {
    const resized = config.windowCalls !== this.config.windowCalls || config.windowTime !== this.config.windowTime
    if (config.byEvidence !== this.config.byEvidence) this.rule = ruleOf(config)
    this.config = config
    this.probes.areDue &&= this.isOneAnswerEnough
    if (resized && this.state === "Closed") this.window = this.emptyWindow()
  }

  /** With no window and no threshold, the only question is whether there is an outage. */
  get isOneAnswerEnough(): boolean {
    return this.config.byEvidence && this.config.failurePercent === 100 && this.config.slowCall === Infinity
  }

  private culpritsFor(tenant: string): Culprits | undefined {
    return tenant === "" ? this.culprits : (this.culprits ??= new Culprits())
  }

  private recordOverdue(now: number): void {
    for (let oldest = this.watched.first; oldest && this.isSlow(now - oldest.since); oldest = this.watched.first) {
      this.setStuck(oldest, true)
      this.record(oldest, "success", now - oldest.since, now)
    }
  }

  private hasTrialPlace(now: number): boolean {
    // An overdue trial gives up its place but its result still counts, so slow healthy calls can close the circuit.
    for (const trial of this.trials) {
      if (now - trial.since < this.config.trialTimeout) break
      this.trials.delete(trial)
      this.trialsHang = true
    }
    // Replacing a whole round of hung trials, again and again, would be a load of its own.
    if (this.config.byEvidence && this.trialsHang && this.trials.size > 0) return false
    return this.window.results(now).calls + this.trials.size < (this.trialPlaces ?? this.roundSize)
  }

  private judgeRound(now: number): void {
    if (this.trialPlaces !== undefined) return
    const verdict = this.rule.verdict(this.window.results(now), this.roundSize, this.config)
    if (verdict !== undefined) this.moveTo(verdict, now)
  }

  moveTo(to: State, now: number, imposed = false): void {
    const { config, state: from } = this
    this.state = to
    this.imposed = imposed
    this.trials.clear()
    if (to !== "HalfOpen") this.trialPlaces = undefined
    if (to === "Open") {
      if (from === "Closed") this.firstProbeTurn = this.turns
      this.failedRounds = from === "HalfOpen" ? this.failedRounds + 1 : 0
      this.openUntil = now + Math.min(config.openMax, config.openBase * 2 ** this.failedRounds)
    } else if (to === "HalfOpen") {
      const forTraffic = Math.min(LARGEST_ROUND, this.refused / REFUSALS_PER_TRIAL)
      const forShare = this.isOneAnswerEnough ? 0 : FIRST_ROUND / 2 ** this.failedRounds
      this.roundSize = config.trialCalls ?? Math.floor(Math.max(1, forTraffic, forShare))
      this.window = new Tally()
      this.trialsHang = false
      this.refused = 0
    } else {
      this.refused = 0
      this.rule.recovered?.()
      this.window = this.emptyWindow()
    }
  }

  private emptyWindow(): Window {
    const { windowCalls, windowTime } = this.config
    return windowTime === undefined ? new CountWindow(windowCalls!) : new TimeWindow(windowTime)
  }
}

const ruleOf = ({ byEvidence }: BreakerConfig): Rule => (byEvidence ? new Evidence() : byWindow)
