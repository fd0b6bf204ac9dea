import * as Duration from "effect/Duration"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import type * as Tracer from "effect/Tracer"
import type { Transition } from "../../../Event.ts"
import type { CircuitState, SectionStates } from "../../../Snapshot.ts"
import { Breaker, type BreakerConfig } from "./machines/Breaker.ts"
import { isBad } from "./machines/Rule.ts"
import type { Ticket } from "./machines/Ticket.ts"
import type { Results, Window } from "./machines/Window.ts"
import { circuitOpen } from "../../model/errors.ts"
import { tenantIn } from "../../model/tenant.ts"
import { type Applicant, Blocked, type GateHost, type Gauge, type Score, type SectionGate } from "../../runner/Gate.ts"
import type { CircuitOrder, ForcedState } from "./orders.ts"

type State = SectionStates["circuitBreaker"]

const GAUGES: ReadonlyArray<Gauge<State>> = [
  ...(["Closed", "Open", "HalfOpen"] as const).map((state): Gauge<State> => ({
    name: "circuit_state",
    description: "Circuits in this state",
    read: (circuit) => Number(circuit.state === state),
    labels: { state },
    perKey: true
  })),
  {
    name: "circuit_failure_ratio",
    description: "Failures in the breaker's window, 0 to 1",
    read: ({ failurePercent }) => failurePercent / 100,
    perKey: true,
    highest: true
  },
  {
    name: "circuit_slow_ratio",
    description: "Slow calls in the breaker's window, 0 to 1",
    read: ({ slowPercent }) => slowPercent / 100,
    perKey: true,
    highest: true
  },
  { name: "circuit_forced", description: "Circuits held open or closed by hand", read: ({ forced }) => Number(forced) }
]

/** Refuses attempts while the dependency is failing. */
export class BreakerGate implements SectionGate<BreakerConfig, State, Ticket> {
  static readonly section = "circuitBreaker"
  static readonly gauges = GAUGES
  /** A fleet reads it and hands out its trials. Whatever changes its state goes through the gate, which reports that. */
  readonly breaker: Breaker
  /** Tells a fleet of each order that is given here. An expiry is not one: each instance sees that for itself. */
  onOrder: (() => void) | undefined = undefined
  private readonly host: GateHost
  private announced: CircuitState = "Closed"
  /** When the open period that the latest call met ends. */
  private refusesUntil = -Infinity
  /** The latest round of trials. The breaker drops it as it closes, before that is reported. */
  private trials: Window | undefined = undefined
  private lastError: string | undefined = undefined
  private errorAtOpening: string | undefined = undefined
  private stallsExcused = 0
  private inForce: ForcedState | undefined = undefined

  constructor(config: BreakerConfig, host: GateHost) {
    this.breaker = new Breaker(config)
    this.host = host
  }

  admit(applicant: Applicant, held: Ticket | undefined, now: number): Ticket | Blocked {
    const { breaker } = this
    if (this.inForce !== undefined) this.orderAt(now)
    if (held !== undefined && breaker.isCurrent(held)) return held
    this.excuseStalls(now)
    const tenant = tenantIn(applicant.callersContext).id
    const ticket = breaker.admit(now, applicant.number === 1, applicant.waits === true, tenant)
    // Only the latest ticket is handed back, so one that it replaces goes back here.
    if (held !== undefined && ticket !== undefined) breaker.release(held)
    this.announce(applicant.span, now)
    return ticket ?? Blocked.refuse(circuitOpen(this.host.name, this.retryAfter(now), breaker.forced))
  }

  start(ticket: Ticket, _: Applicant, now: number): void {
    this.breaker.start(ticket, now)
  }

  score(ticket: Ticket, applicant: Applicant, score: Score, now: number): void {
    const { breaker } = this
    const { ending, latency, stage } = score
    const saysNothing =
      ending === "refused" || ending === "ownFault" || (ending === "cancelled" && !breaker.isSlow(latency))
    // A stream may never end, so a trial is judged by how it opens.
    const isTooEarly = stage === "opened" && !breaker.isTrial(ticket)
    const failed = ending !== "success" && ending !== "ignored" && ending !== "cancelled"
    if (failed && !saysNothing) this.lastError = score.errorTag
    if (ending === "timeout" || stage === "opened") breaker.setStuck(ticket, stage !== "opened")
    if (saysNothing || isTooEarly) breaker.stopWatching(ticket)
    else {
      const failure = score.judgement.isDependencysFault ? "outage" : "failure"
      const result = failed ? failure : ending === "ignored" ? ending : "success"
      breaker.record(ticket, result, latency, now)
    }
    if (breaker.state !== "Closed" && applicant.waits && !breaker.config.observeOnly) applicant.wasTrial = true
    this.announce(applicant.span, now)
  }

  /** A dependency that is busy is healthy. One that is stuck in every slot is not. */
  withdraw(ticket: Ticket, applicant: Applicant, error: unknown, now: number): void {
    const { breaker } = this
    if (!Predicate.isTagged(error, "BulkheadFull")) return
    this.excuseStalls(now)
    // This call was never sent, so the trouble is that of the tenant who holds the slots.
    if (breaker.allStuck(now)) breaker.record(ticket, "outage", 0, now, breaker.stuckTenant)
    this.announce(applicant.span, now)
  }

  release(ticket: Ticket): void {
    this.breaker.release(ticket)
  }

  isRefusing(now: number): boolean {
    return this.orderLeft(now) > 0 && this.breaker.isRefusing(now)
  }

  isForced(now: number): boolean {
    return this.breaker.forced && this.orderLeft(now) > 0
  }

  isForcedOpen(now: number): boolean {
    return this.isForced(now) && this.isRefusing(now)
  }

  /** Whether the circuit will open if results go on as they have lately. */
  isGoingBadly(now: number): boolean {
    const { config, rule, window } = this.breaker
    const results = window.results(now)
    return (rule.badInARow ?? 0) > 0 || (results.calls > 0 && isBad(results, results.calls, config))
  }

  /** Hosts that are gone for good must not fill a table of keys, so a circuit that nobody tries goes in the end. */
  keepFor(now: number): number {
    const { config, forced, state } = this.breaker
    if (forced) return this.orderLeft(now)
    return state === "Closed" || config.observeOnly ? 0 : this.refusesUntil + config.openMax - now
  }

  configure(config: BreakerConfig): void {
    this.breaker.configure(config)
  }

  snapshot(now: number): State {
    const inForce = this.orderAt(now)
    const { breaker, errorAtOpening } = this
    const state = breaker.stateAt(now)
    // An open period that ended unseen still has the window that opened it, but the trials start from nothing.
    const { calls, failures, slow } = state === breaker.state ? breaker.window.results(now) : NO_RESULTS
    return {
      state,
      forced: breaker.forced,
      ...(inForce && {
        order: {
          ...(inForce.reason !== undefined && { reason: inForce.reason }),
          ...(inForce.until !== Infinity && { endsInMillis: inForce.until - now })
        }
      }),
      byFleet: breaker.imposed,
      observeOnly: breaker.config.observeOnly,
      calls,
      failurePercent: percentOf(failures, calls),
      slowPercent: percentOf(slow, calls),
      retryAfterMillis: state === "Open" ? this.retryAfter(now) : 0,
      ...(errorAtOpening !== undefined && !breaker.forced && { lastError: errorAtOpening })
    }
  }

  /** Carries out an operator's order. */
  order(order: CircuitOrder): void {
    this.carryOut(order, "hand", this.host.timer.now())
    this.onOrder?.()
  }

  /** The order that holds the circuit. One whose time is up ends here, since a timer would keep the process alive for it. */
  orderAt(now: number): ForcedState | undefined {
    if (this.orderLeft(now) <= 0) this.carryOut("Reset", "expiry", now)
    return this.inForce
  }

  /** Carries out an order that was given elsewhere in a fleet. One whose time is up only ends the order before it. */
  obey(order: CircuitOrder, now: number): void {
    if (order === "Reset" || order.until > now) this.carryOut(order, "fleet", now)
    else if (this.breaker.forced) this.carryOut("Reset", "expiry", now)
  }

  /** Opens the circuit, and leaves the trials that follow to the fleet. */
  follow(openFor: number, now: number): void {
    this.breaker.follow(openFor, now)
    this.announce(undefined, now, "fleet")
  }

  /** The fleet's trials were good. */
  close(now: number): void {
    this.breaker.moveTo("Closed", now)
    this.announce(undefined, now, "fleet")
  }

  stopFollowing(now: number): void {
    this.breaker.stopFollowing(now)
    this.announce(undefined, now)
  }

  private excuseStalls(now: number): void {
    if (this.breaker.config.slowCall === Infinity) return
    const stalled = this.host.timer.stalls?.total(now) ?? this.stallsExcused
    if (stalled > this.stallsExcused) this.breaker.excuse(stalled - this.stallsExcused)
    this.stallsExcused = stalled
  }

  private retryAfter(now: number): number {
    return Math.min(this.breaker.retryAfter(now), this.orderLeft(now))
  }

  /** `Infinity` if there is no order, or none that ends. */
  private orderLeft(now: number): number {
    return (this.inForce?.until ?? Infinity) - now
  }

  private carryOut(order: CircuitOrder, by: "hand" | "fleet" | "expiry", now: number): void {
    const { breaker, host } = this
    const span = Fiber.getCurrent()?.cache.span
    if (order === "Reset") {
      // An instance that joins a fleet hears of its last reset, however old.
      const isNews = by === "hand" || breaker.forced || breaker.state !== "Closed"
      this.inForce = undefined
      breaker.reset(now)
      if (isNews) host.report({ _tag: "Reset", by }, span)
    } else {
      const { reason, state, until } = order
      const byFleet = by === "fleet"
      this.inForce = order
      breaker.force(state, now, byFleet)
      host.report({ _tag: "Forced", state, for: Duration.millis(Math.round(until - now)), reason, byFleet }, span)
    }
    this.announce(span, now, "order")
  }

  /** Reports a transition, if the breaker has made one. That can run other calls, so it comes after the change. */
  private announce(span: Tracer.AnySpan | undefined, now: number, by?: "order" | "fleet"): void {
    const { announced: from, breaker } = this
    const to = breaker.state
    if (to !== "Closed") this.refusesUntil = now + breaker.retryAfter(now)
    if (to === from) return
    this.announced = to
    if (to === "HalfOpen") this.trials = breaker.window
    const transition = this.transition(from, by ?? (to === "HalfOpen" ? "time" : "results"), now)
    if (to !== "HalfOpen") this.errorAtOpening = to === "Open" ? transition.lastError : undefined
    this.host.report({ _tag: "StateChanged", ...transition }, span)
    // A breaker that only observes must not refuse calls by way of another gate.
    if (!breaker.config.observeOnly) this.host.circuitMoved(now)
  }

  private transition(from: CircuitState, by: Transition["by"], now: number): Transition {
    const { forced, rule, state: to, window } = this.breaker
    const judged = by !== "results" || from === "Open" ? undefined : from === "HalfOpen" ? this.trials : window
    const { calls, failures, slow: slowCalls } = judged?.results(now) ?? NO_RESULTS
    return {
      from,
      to,
      forced,
      by,
      calls,
      failures,
      slowCalls,
      failurePercent: percentOf(failures, calls),
      slowPercent: percentOf(slowCalls, calls),
      badInARow: judged && from === "Closed" ? (rule.badInARow ?? 0) : 0,
      lastError: failures > 0 ? this.lastError : undefined
    }
  }
}

const NO_RESULTS: Results = { calls: 0, failures: 0, slow: 0 }

const percentOf = (count: number, calls: number): number => (calls === 0 ? 0 : (count * 100) / calls)
