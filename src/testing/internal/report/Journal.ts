import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { Decision } from "../../../Event.ts"
import { BulkheadGate, type Core, failureOf, type Pool } from "../../../internal/kit.ts"
import type { Level } from "../../../Priority.ts"
import type { Transition } from "../../Report.ts"
import { MOST_TAGS } from "../limits.ts"
import { Series } from "./Series.ts"

export const SUCCESS = Symbol("success")
export const FALLBACK = Symbol("fallback")

/** The kind of a call that has no other. */
export const USUAL = "usual"

/** A string is an error's tag. */
type Ending = typeof SUCCESS | typeof FALLBACK | string

const endingOf = (exit: Exit.Exit<unknown, unknown>): Ending => {
  if (Exit.isSuccess(exit)) return SUCCESS
  if (Exit.hasDies(exit)) return "Defect"
  if (!Exit.hasFails(exit)) return "Interrupted"
  const error = failureOf(exit)
  const tag = Predicate.hasProperty(error, "_tag") ? error._tag : error
  return typeof tag === "string" ? tag : "Error"
}

/** Everything that happens in a run, simulated or real. Calls are kept by column, in the order that they began. */
export class Journal {
  readonly now: () => number
  readonly starts: Array<number> = []
  /** `Infinity` for a call that has not ended. */
  readonly ends: Array<number> = []
  readonly endings: Array<Ending> = []
  readonly levels: Array<Level> = []
  readonly kinds: Array<string> = []
  readonly tenants: Array<string | undefined> = []
  readonly callers = new Series()
  readonly atDependency = new Series()
  readonly sent = new Series()
  readonly refused = new Series()
  readonly retries = new Series()
  readonly hedges = new Series()
  readonly useful = new Series()
  readonly wasted = new Series()
  /** Requests a millisecond. */
  readonly capacity = new Series()
  limit: Series | undefined = undefined
  readonly circuitsIn = { Closed: new Series(), Open: new Series(), HalfOpen: new Series() }
  readonly circuits: Array<string> = []
  readonly transitions: Array<Transition> = []
  /** The requests sent to each replica, if the dependency has any. */
  readonly replicas = new Map<string, Series>()
  /** The calls to each service behind the dependency. */
  readonly services = new Map<string, Journal>()
  private readonly capacities = new Map<object, number>()
  private readonly tags = new Set<string>()

  constructor(now: () => number) {
    this.now = now
    this.capacity.set(0, Infinity)
  }

  /** The requests so far, to all services. A service's calls count instead where they are more, since those are kept too. */
  get size(): number {
    let size = this.sent.value
    for (const { sent, starts } of this.services.values()) size += Math.max(sent.value, starts.length)
    return size
  }

  /** Sets one server's part of `capacity`. */
  setCapacity(server: object, capacity: number): void {
    this.capacities.set(server, capacity)
    this.capacity.set(
      this.now(),
      [...this.capacities.values()].reduce((sum, part) => sum + part)
    )
  }

  /** Returns the call's number, for `end`. */
  begin(level: Level, kind: string = USUAL, tenant?: string): number {
    const now = this.now()
    this.callers.add(now, 1)
    this.ends.push(Infinity)
    this.endings.push("Unfinished")
    this.levels.push(level)
    this.kinds.push(kind)
    this.tenants.push(tenant)
    return this.starts.push(now) - 1
  }

  end(call: number, exit: Exit.Exit<unknown, unknown>, isFallback: boolean | undefined): void {
    const { tags } = this
    const ending = isFallback ? FALLBACK : endingOf(exit)
    if (typeof ending === "string" && tags.size < MOST_TAGS) tags.add(ending)
    this.endings[call] = typeof ending === "string" && !tags.has(ending) ? "Other" : ending
    this.callers.add((this.ends[call] = this.now()), -1)
  }

  /** Listens instead of subscribing to events, which can overflow, come late, and double the cost of a retry storm. */
  watch(core: Core, name = core.name): Effect.Effect<void, never, Scope.Scope> {
    return Effect.suspend(() => {
      const circuit = this.circuits.length
      const slots = core.gate(BulkheadGate)?.snapshot()
      const breaker = core.breaker?.snapshot(core.timer.now())
      if (slots) (this.limit ??= new Series()).add(this.now(), slots.limit)
      if (breaker) {
        this.circuits.push(name)
        this.circuitsIn.Closed.add(this.now(), 1)
        this.move({ at: this.now(), circuit, from: "Closed", to: breaker.state })
      }
      const stopListening = core.reporter.listen((decision) => this.note(decision, circuit))
      return Effect.addFinalizer(() => Effect.sync(stopListening))
    })
  }

  /** A balancer's retries and hedges, and the circuit and limit of each endpoint that it has now. */
  watchPool(pool: Pool): Effect.Effect<void, never, Scope.Scope> {
    const endpoints = Effect.forEach(pool.endpoints(), ({ core, name }) => this.watch(core, name), { discard: true })
    return Effect.andThen(this.watch(pool.calls), endpoints)
  }

  private note(decision: Decision, circuit: number): void {
    switch (decision._tag) {
      case "Retried":
        return this.retries.add(this.now(), 1)
      case "Hedged":
        return this.hedges.add(this.now(), 1)
      case "LimitChanged":
        return this.limit!.add(this.now(), decision.to - decision.from)
      case "StateChanged":
        return this.move({ at: this.now(), circuit, from: decision.from, to: decision.to })
      default:
    }
  }

  private move(transition: Transition): void {
    if (transition.from === transition.to) return
    this.transitions.push(transition)
    this.circuitsIn[transition.from].add(transition.at, -1)
    this.circuitsIn[transition.to].add(transition.at, 1)
  }
}
