import * as Effect from "effect/Effect"
import type { Snapshot as BalancerSnapshot } from "../../../Balancer.ts"
import type { Decision } from "../../../Event.ts"
import type { Finding } from "../../../Health.ts"
import { findingsOf, stateOf, troubledParts } from "../../../internal/kit.ts"
import type { KeysState } from "../../../KeyedPolicy.ts"
import type { Any, Snapshot } from "../../../Policy.ts"
import type { Point, PolicyRow, RecentEvent, Row } from "../../LivePage.ts"
import { describeEvent, STILL_OPEN } from "./events.ts"
import { countsOf, Meter, noDurations, p99, slotsOf } from "./Meter.ts"

// These three bound the page's memory, and the size of an answer.
export const STEPS = 60
const MOST_PARTS = 50
const MOST_EVENTS = 50

type AnySnapshot = Snapshot & { readonly keys?: KeysState } & Partial<Pick<BalancerSnapshot, "endpoints">>
type Step = Pick<Point, "at" | "millis">
type Reading = Omit<Point, keyof Step>

/** The last minutes of one policy. It reads counters that the policy keeps anyway, so it adds nothing to a call. */
export class History {
  private readonly policy: Any
  private readonly meter = new Meter()
  private readonly points: Array<Point> = []
  private readonly events: Array<RecentEvent> = []
  private parts = new Map<string, Array<Point>>()
  /** For each key in `parts`, for how many more steps it is shown. */
  private stepsLeft = new Map<string, number>()

  constructor(policy: Any) {
    this.policy = policy
  }

  /** Keeps events until the returned function is called. */
  listen(now: () => number): () => void {
    return stateOf(this.policy).reporter.watch((decision: Decision & { readonly key?: string }) => {
      const message = describeEvent(decision)
      if (message === undefined) return
      const previous = this.events.findLast(({ key, tag }) => key === decision.key && tag === decision._tag)
      if (message.startsWith(STILL_OPEN) && previous?.message.startsWith(STILL_OPEN)) {
        this.events.splice(this.events.indexOf(previous), 1)
      }
      append(this.events, { at: now(), tag: decision._tag, key: decision.key, message }, MOST_EVENTS)
    })
  }

  /** Ends a step. With none, it only notes where the counters stand. */
  sample(step?: Step): Effect.Effect<void> {
    return Effect.map(this.policy.snapshot, (snapshot: AnySnapshot) => {
      const { parts, whole } = this.read(snapshot)
      if (step === undefined) return
      append(this.points, { ...step, ...whole }, STEPS)
      const refused = [...parts.keys()].filter((name) => parts.get(name)!.refused > 0)
      const troubled = new Set([...troubledParts(this.policy), ...refused])
      const names = this.partsToShow(snapshot, troubled).filter((name) => parts.has(name))
      this.stepsLeft = new Map(names.map((name) => [name, troubled.has(name) ? STEPS : this.stepsLeft.get(name)! - 1]))
      this.parts = new Map(names.map((name) => [name, this.parts.get(name) ?? []]))
      for (const [name, points] of this.parts) append(points, { ...step, ...parts.get(name)! }, STEPS)
    })
  }

  get row(): Effect.Effect<PolicyRow> {
    return Effect.map(this.policy.snapshot, (snapshot: AnySnapshot) => {
      const { config, kind } = stateOf(this.policy)
      return {
        ...rowOf(snapshot.name, snapshot, findingsOf(this.policy), this.points),
        kind,
        hasBreaker: config.circuitBreaker !== undefined,
        settings: snapshot.settings,
        fleet: snapshot.fleet,
        parts: this.partsToShow(snapshot, new Set(troubledParts(this.policy))).flatMap((name) => this.partRow(name)),
        size: snapshot.keys?.size ?? snapshot.endpoints?.length ?? 0,
        events: [...this.events]
      }
    })
  }

  private partRow(name: string): ReadonlyArray<Row> {
    const state = stateOf(this.policy)
    const endpoint = state.kind === "balanced" ? state.find(name) : undefined
    const core = state.kind === "keyed" ? state.find(name) : endpoint?.core
    if (core === undefined) return []
    return [rowOf(name, core.snapshot(), findingsOf(this.policy, name), this.parts.get(name) ?? [])]
  }

  /** Those in trouble come first, and of them those that already have a history. */
  private partsToShow({ endpoints }: AnySnapshot, troubled: ReadonlySet<string>): ReadonlyArray<string> {
    const shown = [...this.parts.keys()]
    const others = endpoints?.map(({ name }) => name) ?? shown.filter((key) => this.stepsLeft.get(key)! > 0)
    return [...new Set([...shown.filter((name) => troubled.has(name)), ...troubled, ...others])].slice(0, MOST_PARTS)
  }

  /** What has happened since the last reading, in the whole and in each key or replica. */
  private read({ inFlight, totals }: Snapshot): { whole: Reading; parts: ReadonlyMap<string, Reading> } {
    const { meter } = this
    const state = stateOf(this.policy)
    const parts = new Map<string, Reading>()
    const durations = noDurations()
    meter.addedP99(state.reporter.attemptLatency, durations)
    if (state.kind === "keyed") {
      for (const [key, core] of state.byKey()) {
        const { calls, failed, refused } = meter.added(core, countsOf(core.reporter.totals))
        const { limit, running } = slotsOf(core)
        const latencyMillis = meter.addedP99(core.reporter.attemptLatency)
        parts.set(key, { calls, failed, refused, latencyMillis, running, limit })
      }
    } else if (state.kind === "balanced") {
      for (const { attempts, core, durations, failures, inFlight, name, refusals } of state.endpoints()) {
        const added = meter.added(core, { calls: attempts + refusals, failed: failures, refused: refusals })
        parts.set(name, { ...added, ...slotsOf(core, inFlight), latencyMillis: meter.addedP99(durations) })
      }
    }
    const slots = state.kind === "single" ? slotsOf(state) : { running: inFlight }
    return { whole: { ...meter.added(state, countsOf(totals)), ...slots, latencyMillis: p99(durations) }, parts }
  }
}

const rowOf = (
  name: string,
  snapshot: Snapshot,
  findings: ReadonlyArray<Finding>,
  history: ReadonlyArray<Point>
): Row => {
  const trouble = findings.map(({ key = name, message }) => (key === name ? message : `${key}: ${message}`))
  // Health has no finding for a rate limit that is used up, or for a bulkhead that was full a moment ago.
  const last = history.at(-1)
  if (trouble.length === 0 && last?.refused)
    trouble.push(`${last.refused} of the last ${last.calls} calls were refused`)
  return { name, trouble, circuit: snapshot.circuitBreaker, history: [...history] }
}

const append = <T>(list: Array<T>, item: T, most: number): void => {
  if (list.push(item) > most) list.shift()
}
