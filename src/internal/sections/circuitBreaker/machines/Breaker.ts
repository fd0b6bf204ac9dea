import { List } from "../../../collections/List.ts"
import { Evidence } from "./Evidence.ts"
import { earlyVerdict, type Results, roundSize } from "./trials.ts"
import { CountWindow, TimeWindow, type Window } from "./Window.ts"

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

/** Leave for one call to run. Every ticket must be handed back with `release`. */
export class Ticket {
  /** Where the result belongs. Each period has its own window, so a result from an earlier one changes nothing. */
  readonly window: Window | undefined
  /** Its place in the order of starts. A call that a later gate refuses takes up no place. */
  turn: number
  /** When the call was admitted, then when it started. */
  since: number
  /** Set once the call has been recorded as slow while still running. */
  mark: number | undefined = undefined
  started = false
  stuck = false
  previous: Ticket | undefined = undefined
  next: Ticket | undefined = undefined

  constructor(window: Window | undefined, turn: number, now: number) {
    this.window = window
    this.turn = turn
    this.since = now
  }
}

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
  private evidence = new Evidence()
  private turns = 0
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
    this.window = this.emptyWindow()
  }

  get badInARow(): number {
    return this.evidence.badInARow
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

  admit(now: number): Ticket | undefined {
    if (this.watched.size > 0) this.recordOverdue(now)
    if (this.state === "Closed") return new Ticket(this.window, this.turns, now)
    if (this.stateAt(now) !== this.state) this.moveTo("HalfOpen", now, this.imposed)
    if (this.state === "HalfOpen" && this.hasTrialPlace(now)) {
      const ticket = new Ticket(this.window, this.turns, now)
      this.trials.add(ticket)
      return ticket
    }
    this.refused++
    return this.config.observeOnly && !this.forced ? new Ticket(undefined, this.turns, now) : undefined
  }

  /** False once the period in which the ticket was issued is over. */
  isCurrent(ticket: Ticket): boolean {
    return ticket.window === this.window && this.state !== "Open"
  }

  isTrial(ticket: Ticket): boolean {
    return this.state === "HalfOpen" && this.isCurrent(ticket)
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

  record(ticket: Ticket, failed: boolean, slow: boolean, now: number): void {
    this.stopWatching(ticket)
    if (!failed && !slow) this.evidence.timeAnswer(now - ticket.since)
    if (!this.isCurrent(ticket)) return
    const { config } = this
    const isEvidence = config.byEvidence && this.state === "Closed"
    if (ticket.mark === undefined) {
      ticket.mark = this.window.record(failed, slow, now)
      if (isEvidence) this.evidence.record(ticket, failed, slow, config)
    } else if (failed) {
      this.window.markFailed(ticket.mark, now)
      if (isEvidence) this.evidence.markFailed(config)
    }
    if (!isEvidence) this.judgeWindow(now)
    else if ((failed || slow) && !this.forced && this.isDecided(now)) this.moveTo("Open", now)
  }

  /** An answer such as a 404 counts in no share. But it shows that there is no outage, where that is the question. */
  recordIgnored(ticket: Ticket, slow: boolean, now: number): void {
    this.stopWatching(ticket)
    if (!this.config.byEvidence || !this.isCurrent(ticket) || slow) return
    if (this.state === "Closed") this.evidence.answered(ticket.turn)
    else if (this.config.failurePercent === 100) this.record(ticket, false, false, now)
  }

  /** The results in the window, which while half-open are this round's trials. */
  results(now: number): Results {
    const { window } = this
    return { calls: window.calls(now), failures: window.failures(now), slow: window.slowCalls(now) }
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

  markStuck(ticket: Ticket): void {
    if (!ticket.stuck) this.stuck++
    ticket.stuck = true
  }

  /** The call has answered after all, and goes on, as a stream does. */
  markMoving(ticket: Ticket): void {
    if (ticket.stuck) this.stuck--
    ticket.stuck = false
  }

  /** The call has no result to record, or has recorded it. A trial that recorded nothing gives its place back. */
  stopWatching(ticket: Ticket): void {
    if (this.watched.size > 0) this.watched.remove(ticket)
    if (this.state === "HalfOpen") this.trials.delete(ticket)
  }

  /** The call's work is over, or never began. */
  release(ticket: Ticket): void {
    this.stopWatching(ticket)
    if (ticket.started) this.running--
    if (ticket.stuck) this.stuck--
  }

  force(state: "Open" | "Closed", now: number, imposed = false): void {
    this.forced = true
    this.moveTo(state, now, imposed)
  }

  reset(now: number): void {
    this.forced = false
    this.evidence = new Evidence()
    this.moveTo("Closed", now)
  }

  /** Closes on the word of the outside judge. */
  close(now: number): void {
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
    if (this.state === "HalfOpen") this.judgeWindow(now)
  }

  configure(config: BreakerConfig): void {
    const resized = config.windowCalls !== this.config.windowCalls || config.windowTime !== this.config.windowTime
    if (config.byEvidence !== this.config.byEvidence) this.evidence = new Evidence()
    this.config = config
    if (resized && this.state === "Closed") this.window = this.emptyWindow()
  }

  private isDecided(now: number): boolean {
    const { config, evidence } = this
    // The call that is being recorded still counts as running.
    return evidence.isDecisive(config) && !evidence.awaitsAnswers(this.running - this.stuck - 1, now, config)
  }

  private recordOverdue(now: number): void {
    for (let oldest = this.watched.first; oldest && this.isSlow(now - oldest.since); oldest = this.watched.first) {
      this.markStuck(oldest)
      this.record(oldest, false, true, now)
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
    return this.window.calls(now) + this.trials.size < (this.trialPlaces ?? this.roundSize)
  }

  private judgeWindow(now: number): void {
    const { config, window } = this
    const calls = window.calls(now)
    const onTrial = this.state === "HalfOpen"
    if (this.forced || (onTrial && this.trialPlaces !== undefined)) return
    if (config.byEvidence) {
      const verdict = earlyVerdict(this.results(now), this.roundSize, config)
      if (verdict !== undefined) this.moveTo(verdict, now)
      return
    }
    if (calls < (onTrial ? this.roundSize : config.minimumCalls)) return
    const unhealthy =
      window.failures(now) * 100 >= config.failurePercent * calls ||
      window.slowCalls(now) * 100 >= config.slowPercent * calls
    if (unhealthy) this.moveTo("Open", now)
    else if (onTrial) this.moveTo("Closed", now)
  }

  private moveTo(to: State, now: number, imposed = false): void {
    const { config, state: from } = this
    this.state = to
    this.imposed = imposed
    this.trials.clear()
    if (to !== "HalfOpen") this.trialPlaces = undefined
    if (to === "Open") {
      this.failedRounds = from === "HalfOpen" ? this.failedRounds + 1 : 0
      this.openUntil = now + Math.min(config.openMax, config.openBase * 2 ** this.failedRounds)
    } else if (to === "HalfOpen") {
      this.roundSize = config.trialCalls ?? roundSize({ failedRounds: this.failedRounds, refused: this.refused })
      this.window = new CountWindow(this.roundSize)
      this.refused = 0
      this.trialsHang = false
    } else {
      this.refused = 0
      this.evidence.recovered()
      this.window = this.emptyWindow()
    }
  }

  private emptyWindow(): Window {
    const { windowCalls, windowTime } = this.config
    return windowTime === undefined ? new CountWindow(windowCalls!) : new TimeWindow(windowTime)
  }
}
