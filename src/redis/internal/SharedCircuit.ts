import * as Equal from "effect/Equal"
import { BreakerGate, type Core, type ForcedState } from "../../internal/kit.ts"
import type { CircuitNews, CircuitReport, Order, TrialResults } from "./protocol.ts"
import type { Settings } from "./settings.ts"

const NO_RESULTS: TrialResults = { calls: 0, failures: 0, slow: 0 }
/** After a bad trial, an instance leaves the places to others for this many intervals: it may be the sick one. */
const STAND_BACK = 3
/** Instances see different traffic but must agree on the size of a round. Unless `trialCalls` is set, it is at most this. */
const FLEET_ROUND = 5
/** Handing out trials, collecting their results and telling everyone takes about this many intervals. */
const INTERVALS_PER_ROUND = 4

/** Times in Redis keep 14 digits, so an order for longer than this, about 30 years, has no end there. */
const LONGEST_ORDER = 1e12

/** Tells the fleet what this instance's breaker has seen, and makes the breaker follow the fleet. */
export class SharedCircuit {
  hasUnsentOrder = false
  private readonly core: Core
  private readonly circuit: BreakerGate
  private readonly settings: Settings
  private order: Order = { at: 0, mode: "Reset" }
  /** An order given here, until it can be dated by Redis's clock. */
  private given: { readonly at: number; readonly held: ForcedState | undefined } | undefined = undefined
  /** Redis's time less the local monotonic time. */
  private offset: number | undefined = undefined
  private round = 0
  /** The birth of the state whose open circuit this one last followed. */
  private followed: number | undefined = undefined
  private reported = NO_RESULTS
  private asked = 0
  private standsBackUntil = -Infinity

  constructor(core: Core, settings: Settings, hurry: () => void) {
    const noteOrder = (): void => {
      const now = core.timer.now()
      this.given = { at: now, held: this.circuit.orderAt(now) }
      this.hasUnsentOrder = true
      hurry()
    }
    this.core = core
    this.circuit = core.gate(BreakerGate)!
    this.circuit.onOrder = noteOrder
    this.settings = settings
    if (this.circuit.breaker.forced) noteOrder()
  }

  report(now: number): CircuitReport {
    this.circuit.orderAt(now)
    const { breaker } = this.circuit
    const { byEvidence, failurePercent, openBase, openMax, slowCall, slowPercent, trialTimeout } = breaker.config
    const results = this.newResults(now)
    const hasUsedPlaces = breaker.trialPlaces !== undefined && this.reported.calls >= breaker.trialPlaces
    this.dateOrder()
    return {
      order: this.order,
      round: this.round,
      // An instance that tripped long ago and has had no calls since knows nothing about the present.
      tripped: !breaker.forced && breaker.state !== "Closed" && now < breaker.openUntil + trialTimeout,
      wantsTrials: this.hasNewCalls() && hasUsedPlaces && now >= this.standsBackUntil,
      results,
      quorumPercent: this.settings.quorumPercent,
      ...this.roundSizes(),
      judgesEarly: byEvidence,
      hasSlowCall: slowCall !== Infinity,
      trialTimeout,
      failurePercent,
      slowPercent,
      openBase,
      // Calls are refused during those exchanges too, and traffic should be back as soon as without a fleet.
      openMax: byEvidence ? Math.max(openBase, openMax - INTERVALS_PER_ROUND * this.settings.interval) : openMax
    }
  }

  hear(news: CircuitNews, stateCreatedAt: number, redisNow: number, now: number): void {
    this.offset = redisNow - now
    this.dateOrder()
    // The news is from before an order that was given here.
    if (this.order.at > news.order.at) return
    this.hasUnsentOrder = false
    if (!Equal.equals(news.order, this.order)) this.obey(news.order, now)
    if (this.circuit.orderAt(now) !== undefined) this.followed = undefined
    else if (news.open) this.follow(news, stateCreatedAt, now)
    else if (this.followed !== undefined) {
      // State that is new was not closed by trials: Redis lost it.
      if (this.followed === stateCreatedAt) this.circuit.close(now)
      else this.goAlone(now)
      this.followed = undefined
    }
    this.round = news.round
  }

  goAlone(now: number): void {
    this.circuit.stopFollowing(now)
  }

  /** In a long outage an instance alone runs one trial a round. A fleet's rounds come sooner, so they have half as many. */
  private roundSizes(): Pick<CircuitReport, "trialCalls" | "fewestTrials"> {
    const { config, isOneAnswerEnough, roundSize, state } = this.circuit.breaker
    if (config.trialCalls !== undefined) {
      const size = state === "HalfOpen" ? roundSize : config.trialCalls
      return { trialCalls: size, fewestTrials: size }
    }
    const fewestTrials = Math.min(FLEET_ROUND, Math.max(1, Math.floor(this.core.fleet!.instances / 2)))
    return { trialCalls: isOneAnswerEnough ? fewestTrials : FLEET_ROUND, fewestTrials }
  }

  private obey(order: Order, now: number): void {
    this.order = order
    const { at, endsAt = Infinity, mode, reason } = order
    // Only the reset in which an order ends has a date that is not a whole number.
    const hasEnded = !Number.isInteger(at)
    if (mode === "Reset") this.circuit.obey(hasEnded ? { state: "Closed", until: -Infinity } : "Reset", now)
    else this.circuit.obey({ state: mode, until: endsAt - this.offset!, reason }, now)
  }

  private follow({ openFor, places, round }: CircuitNews, stateCreatedAt: number, now: number): void {
    const { circuit } = this
    if (circuit.breaker.trialPlaces === undefined || round !== this.round) {
      if (this.reported.failures + this.reported.slow > 0) this.standBack(now + openFor)
      this.reported = NO_RESULTS
      this.followed = stateCreatedAt
      circuit.follow(openFor, now)
    }
    circuit.breaker.trialPlaces! += places
  }

  /** Each result is sent once. If that command is lost, the fleet runs another trial in its place. */
  private newResults(now: number): TrialResults {
    const { reported } = this
    const { breaker } = this.circuit
    if (breaker.state !== "HalfOpen" || breaker.trialPlaces === undefined) return NO_RESULTS
    const all = breaker.window.results(now)
    this.reported = all
    if (all.failures > reported.failures || all.slow > reported.slow) this.standBack(now)
    return {
      calls: all.calls - reported.calls,
      failures: all.failures - reported.failures,
      slow: all.slow - reported.slow
    }
  }

  private hasNewCalls(): boolean {
    const { attempts, refusals } = this.core.reporter.totals
    const before = this.asked
    this.asked = attempts + refusals.CircuitOpen
    return this.asked > before
  }

  private standBack(from: number): void {
    this.standsBackUntil = from + STAND_BACK * this.settings.interval
  }

  /** Dated once, so that an order that arrives late cannot undo a newer one. */
  private dateOrder(): void {
    const { given, offset } = this
    if (given === undefined || offset === undefined) return
    const { reason, state = "Reset", until = Infinity } = given.held ?? {}
    this.order = {
      at: Math.floor(Math.max(given.at + offset, this.order.at + 1)),
      mode: state,
      ...(until - given.at < LONGEST_ORDER && { endsAt: Math.ceil(until + offset) }),
      // Redis cannot read JSON with half of a surrogate pair in it. Encoding replaces that.
      ...(reason !== undefined && { reason: new TextDecoder().decode(new TextEncoder().encode(reason)) })
    }
    this.given = undefined
  }
}
