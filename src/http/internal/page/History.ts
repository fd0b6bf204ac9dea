import * as Effect from "effect/Effect"
import type { Snapshot as BalancerSnapshot } from "../../../Balancer.ts"
import type { Decision } from "../../../Event.ts"
import type { Finding } from "../../../Health.ts"
import { findingsOf, stateOf } from "../../../internal/kit.ts"
import type { KeysState } from "../../../KeyedPolicy.ts"
import type { Any, Snapshot } from "../../../Policy.ts"
import type { PolicyRow, RecentEvent } from "../../LivePage.ts"
import { describeEvent, STILL_OPEN } from "./events.ts"
import { countsOf, Meter, type Reading, slotsOf, type Step } from "./Meter.ts"
import { Parts } from "./Parts.ts"

const MOST_EVENTS = 50
/** A policy's own row names this many of its keys or replicas in trouble. Each has a row below. */
const MOST_NAMED = 3

type AnySnapshot = Snapshot & { readonly keys?: KeysState } & Partial<Pick<BalancerSnapshot, "endpoints">>

/** The last minutes of one policy. It reads counters that the policy keeps anyway, so it adds nothing to a call. */
export class History {
  private readonly policy: Any
  private readonly parts: Parts
  private readonly events: Array<RecentEvent> = []
  private meter: Meter | undefined = undefined

  constructor(policy: Any) {
    this.policy = policy
    this.parts = new Parts(policy)
  }

  /** Keeps events until the returned function is called. */
  listen(now: () => number): () => void {
    const { events } = this
    return stateOf(this.policy).reporter.watch((decision: Decision & { readonly key?: string }) => {
      const message = describeEvent(decision)
      if (message === undefined) return
      const previous = events.findLast(({ key, tag }) => key === decision.key && tag === decision._tag)
      if (message.startsWith(STILL_OPEN) && previous?.message.startsWith(STILL_OPEN)) {
        events.splice(events.indexOf(previous), 1)
      }
      if (events.push({ at: now(), tag: decision._tag, key: decision.key, message }) > MOST_EVENTS) events.shift()
    })
  }

  /** Ends a step. With none, it only notes where the counters stand. */
  sample(step?: Step): Effect.Effect<void> {
    return Effect.map(this.policy.snapshot, (snapshot: AnySnapshot) => {
      const reading = this.read(snapshot)
      this.meter ??= new Meter(reading)
      if (step) this.meter.endStep(step, reading)
      this.parts.sample(forcedIn(snapshot), step)
    })
  }

  /** With a `search`, the parts whose names hold that text are listed too. */
  view(search: string): Effect.Effect<{ readonly row: PolicyRow; readonly findings: ReadonlyArray<Finding> }> {
    return Effect.map(this.policy.snapshot, (snapshot: AnySnapshot) => {
      const { config, kind } = stateOf(this.policy)
      const findings = findingsOf(this.policy)
      const named = [...new Set(findings.flatMap(({ key }) => key ?? []))]
      const own = findings.filter(({ key }) => key === undefined).map(({ message }) => message)
      const row: PolicyRow = {
        name: snapshot.name,
        trouble: named.length === 0 ? own : [...own, pointTo(named)],
        severity: findings[0]?.severity,
        circuit: snapshot.circuitBreaker,
        history: [...this.meter!.points],
        kind,
        hasBreaker: config.circuitBreaker !== undefined,
        observeOnly: snapshot.observeOnly,
        settings: snapshot.settings,
        fleet: snapshot.fleet,
        tenants: snapshot.tenants,
        matches: search === "" ? undefined : this.parts.search(search),
        parts: this.parts.rows(forcedIn(snapshot), named, search !== ""),
        size: snapshot.keys?.size ?? snapshot.endpoints?.length ?? 0,
        events: [...this.events]
      }
      return { row, findings }
    })
  }

  private read({ inFlight, totals }: Snapshot): Reading {
    const state = stateOf(this.policy)
    const slots = state.kind === "single" ? slotsOf(state) : { running: inFlight }
    return { ...countsOf(totals), ...slots, durations: state.reporter.attemptLatency }
  }
}

/** They are listed before all others, or an order could not be taken back. */
const forcedIn = ({ endpoints = [], keys }: AnySnapshot): ReadonlyArray<string> =>
  keys?.forced ?? endpoints.filter(({ circuitBreaker }) => circuitBreaker?.forced).map(({ name }) => name)

const pointTo = (names: ReadonlyArray<string>): string =>
  `see ${names.slice(0, MOST_NAMED).join(", ")}${names.length > MOST_NAMED ? " and others" : ""} below`
