import { type Core, findingsOf, stateOf, troubledParts } from "../../../internal/kit.ts"
import type { Any } from "../../../Policy.ts"
import type { Row } from "../../LivePage.ts"
import { type Counts, countsOf, Meter, NO_COUNTS, type Reading, slotsOf, type Step, STEPS } from "./Meter.ts"

/** So many are listed, and as many again for a search. It bounds the page's memory, and the size of an answer. */
const MOST = 50
/** The worst, which the findings name. */
const SURE_OF_A_PLACE = 20

/** The keys or replicas of one policy that are on the page. Only these have charts, however many there are. */
export class Parts {
  private readonly policy: Any
  private meters = new Map<string, Meter>()
  /** Those that are or lately were in trouble, and for how many more steps each is listed. */
  private stepsLeft = new Map<string, number>()
  /** Of every key that is awake, so that its chart can begin with the step in which its trouble did. */
  private readonly counts = new WeakMap<Core, Counts>()
  /** What the latest search found. */
  private found: ReadonlyArray<string> = []

  constructor(policy: Any) {
    this.policy = policy
  }

  /** Ends a step. With none, it only notes where the counters stand. */
  sample(forced: ReadonlyArray<string>, step?: Step): void {
    const { meters, stepsLeft } = this
    const state = stateOf(this.policy)
    const worstFirst = troubledParts(this.policy)
    const troubled = new Set(worstFirst)
    const lately = [...stepsLeft.keys()].filter((name) => stepsLeft.get(name)! > 0)
    // Others that have a history keep their places, so that the list does not change under its reader.
    const names = firstOf(
      forced,
      worstFirst.slice(0, SURE_OF_A_PLACE),
      lately.filter((name) => troubled.has(name)),
      troubled,
      lately
    )
    this.stepsLeft = new Map(names.map((name) => [name, troubled.has(name) ? STEPS : (stepsLeft.get(name) ?? 0) - 1]))
    this.meters = new Map()
    for (const name of new Set([...this.listed(forced, []), ...this.found])) {
      const reading = this.read(name)
      if (reading === undefined) continue
      const isNewKey = state.kind === "keyed" && !meters.has(name)
      const earlier = isNewKey && (this.counts.get(state.find(name)!) ?? NO_COUNTS)
      const meter = meters.get(name) ?? new Meter({ ...reading, ...earlier })
      if (step && (isNewKey || meters.has(name))) meter.endStep(step, reading)
      this.meters.set(name, meter)
    }
    if (state.kind === "keyed")
      for (const [, core] of state.byKey()) this.counts.set(core, countsOf(core.reporter.totals))
  }

  /** Looks for names that hold the text, in any case, and returns how many there are. */
  search(text: string): number {
    const sought = text.toLowerCase()
    const state = stateOf(this.policy)
    const matches =
      state.kind === "single" ? [] : [...state.names()].filter((name) => name.toLowerCase().includes(sought))
    // "c1" must be found though "c10" to "c19999" are too.
    this.found = firstOf(
      matches.filter((name) => name.length === text.length),
      matches
    )
    return matches.length
  }

  /** Those `named` in the findings are listed at once if there is room, and otherwise when the step ends. */
  rows(forced: ReadonlyArray<string>, named: ReadonlyArray<string>, withFound: boolean): ReadonlyArray<Row> {
    const state = stateOf(this.policy)
    return [...new Set([...this.listed(forced, named), ...(withFound ? this.found : [])])].flatMap((name) => {
      const core = state.kind === "balanced" ? state.find(name)?.core : state.kind === "keyed" && state.find(name)
      if (!core) return []
      const findings = findingsOf(this.policy, name)
      return {
        name,
        trouble: findings.map(({ message }) => message),
        severity: findings[0]?.severity,
        circuit: core.breaker?.snapshot(core.timer.now()),
        history: [...(this.meters.get(name)?.points ?? [])]
      }
    })
  }

  private listed(forced: ReadonlyArray<string>, named: ReadonlyArray<string>): ReadonlyArray<string> {
    const state = stateOf(this.policy)
    return firstOf(forced, this.stepsLeft.keys(), named, state.kind === "balanced" ? state.names() : [])
  }

  private read(name: string): Reading | undefined {
    const state = stateOf(this.policy)
    if (state.kind === "balanced") {
      const endpoint = state.find(name)
      if (endpoint === undefined) return undefined
      const { attempts, core, durations, failures: failed, inFlight, refusals: refused } = endpoint
      return { ...NO_COUNTS, calls: attempts + refused, failed, refused, durations, ...slotsOf(core, inFlight) }
    }
    const core = state.kind === "keyed" ? state.find(name) : undefined
    return core && { ...countsOf(core.reporter.totals), durations: core.reporter.attemptLatency, ...slotsOf(core) }
  }
}

/** The first names of the lists, without reading the rest. */
const firstOf = (...lists: ReadonlyArray<Iterable<string>>): ReadonlyArray<string> => {
  const names = new Set<string>()
  for (const list of lists) for (const name of list) if (names.add(name).size === MOST) return [...names]
  return [...names]
}
