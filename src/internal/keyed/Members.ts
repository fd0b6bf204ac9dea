import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type * as Tracer from "effect/Tracer"
import type { BulkheadFull } from "../../Errors.ts"
import type { Decision } from "../../Event.ts"
import type { Snapshot } from "../../KeyedPolicy.ts"
import type { Config } from "../config/Config.ts"
import { changesBetween, settingsOf } from "../config/inForce.ts"
import { sectionsOf } from "../config/sections.ts"
import { SECTION_KINDS } from "../sections/all.ts"
import { BreakerGate } from "../sections/circuitBreaker/BreakerGate.ts"
import { BulkheadGate } from "../sections/bulkhead/BulkheadGate.ts"
import { RateGate } from "../sections/rateLimit/RateGate.ts"
import type { Gate } from "../runner/Gate.ts"
import { isGateKind } from "../runner/Section.ts"
import type { Place } from "../runner/Target.ts"
import { liftedPlan } from "../observing/lifting.ts"
import { tapped } from "../observing/taps.ts"
import { bulkheadFull } from "../model/errors.ts"
import { type Identity, refusedBy } from "../model/refusals.ts"
import { LONGEST_KEY } from "../model/tenant.ts"
import { optional, Struct, withDefault } from "../options/Option.ts"
import { show } from "../options/problems.ts"
import { callback, Flag, integer, PositiveDuration } from "../options/schema.ts"
import { spared, summarize } from "../telemetry/findings.ts"
import { registerFindings } from "../telemetry/metrics/findings.ts"
import { addTotals, Reporter } from "../telemetry/Reporter.ts"
import type { Trouble } from "../telemetry/Symptoms.ts"
import { SHORTEST_WAIT, Timer } from "../time/Timer.ts"
import { awaitLingering } from "../policy/closing.ts"
import { Core, type CoreOptions, type Surroundings } from "../policy/Core.ts"
import { Dormant } from "./Dormant.ts"
import { KeyMetrics } from "./KeyMetrics.ts"
import { type Key, Keys, type KeysHost } from "./Keys.ts"
import { Lobby, type LobbyHost, type Pinned } from "./Lobby.ts"
import { type OptionsFor, Plans } from "./Plans.ts"
import { Shortcut, type ShortcutHost } from "./Shortcut.ts"

/** Up to this many keys, each has a core from its first call, and so has counts of its own, and an exact rate limit. */
const FEW_KEYS = 1000

export const KeysSchema = Struct({
  capacity: withDefault(integer(1), 100_000),
  idleAfter: withDefault(PositiveDuration, "10 minutes"),
  metrics: withDefault(Flag, true),
  optionsFor: optional(callback<OptionsFor>())
})

/** A keyed policy's state: its keys, and what they have in common. */
export class Members implements KeysHost, LobbyHost, ShortcutHost {
  readonly kind = "keyed"
  readonly name: string
  readonly identity: Identity
  readonly timer: Timer
  /** Has the counts that no key's core has, and every key's durations. It carries every key's events to subscribers. */
  readonly reporter: Reporter
  /** Called with each new core, before its first call. Test layers set it. */
  onNewKey: (core: Core) => void = constVoid
  private plans: Plans
  private readonly keys: Keys
  private readonly lobby = new Lobby(this)
  private readonly coreOptions: CoreOptions
  private readonly hasOnlyRateLimit: boolean
  private readonly metrics: KeyMetrics
  private readonly removeFindings: () => void

  constructor(name: string, config: Config, keys: typeof KeysSchema.Type, { context, identity }: Surroundings) {
    const kinds = SECTION_KINDS.filter(({ section }) => config[section] !== undefined)
    this.name = name
    this.identity = identity
    this.plans = new Plans(name, config, keys.optionsFor)
    this.coreOptions = { context, identity, kinds }
    this.timer = Timer.of(context)
    const reporter = (this.reporter = new Reporter(name, context, this.timer))
    this.keys = new Keys(keys.capacity, keys.idleAfter, this)
    const sections = sectionsOf(config.options)
    this.hasOnlyRateLimit = sections.join() === "rateLimit"
    const whole = { name, reporter, sections, gateKinds: kinds.filter(isGateKind) }
    this.metrics = new KeyMetrics(whole, this, context, keys.metrics)
    this.removeFindings = registerFindings(name, context, () => this.troubles())
    reporter.watch((decision: Decision & { readonly key?: string }) => {
      if (this.keys.table.entries.has(decision.key!)) this.metrics.hear(decision, decision.key!, this.timer.now())
    })
  }

  get config(): Config {
    return this.plans.base
  }

  /** For adapters, which read a call's settings before it begins. */
  configFor(key: string): Config {
    return this.plans.configOr(key, this.config)
  }

  /** A key's core, if the key is there. Looking neither adds the key nor keeps it. */
  find(key: string): Core | undefined {
    const entry = this.keys.table.entries.get(key)
    return entry && this.wake(entry)
  }

  /** Where a key that has a call stands with its rate limit. Unlike `find`, it wakes no key that has taken a shortcut. */
  rateOf(key: string): { readonly config: Config; readonly available: number; readonly restedIn: number } | undefined {
    const value = this.keys.table.entries.get(key)?.value
    if (value === undefined || this.config.rateLimit === undefined) return undefined
    const now = this.timer.now()
    if (value instanceof Dormant) {
      return { config: value.config, available: value.starts!.available(now), restedIn: value.keepFor(now) }
    }
    const gate = value.core.gate(RateGate)!
    return { config: value.core.config, available: gate.limit.available(now), restedIn: gate.keepFor(now) }
  }

  names(): Iterable<string> {
    return this.keys.table.entries.keys()
  }

  /** Leaves out the keys that are dormant. */
  byKey(): ReadonlyArray<readonly [key: string, core: Core]> {
    return this.keys.cores()
  }

  /** The place for a call. Nothing if the key is new, there is no room for it, and the call does not wait. */
  enter(key: string, waits?: boolean): Place | undefined {
    const config = this.configOf(key)
    const now = this.timer.now()
    const entry = this.acquire(key, config, now)
    if (entry === undefined && config.observeOnly) return this.placeToObserve(config, waits)
    if (entry === undefined) return waits === true ? this.lobby.pin(key, config) : undefined
    const { value } = entry
    const mayStayDormant = this.hasOnlyRateLimit && value instanceof Dormant && this.keys.table.entries.size > FEW_KEYS
    if (mayStayDormant && Shortcut.isOpenTo(value, config, now)) return new Shortcut(this, entry, value)
    return this.pinned(entry, config, now)
  }

  /** A key's core, for an order. Nothing if the key is new, and there is no room for it. */
  pin(key: string): Pinned | undefined {
    const config = this.configOf(key)
    const now = this.timer.now()
    const entry = this.acquire(key, config, now)
    return entry && this.pinned(entry, config, now)
  }

  wake(entry: Key): Core {
    return this.keys.wake(entry, this.timer.now())
  }

  release(entry: Key): void {
    this.keys.table.release(entry, this.timer.now())
    if (this.lobby.queue.size > 0) this.lobby.serve()
  }

  removed(key: string): void {
    this.metrics.remove(key)
  }

  makeCore(key: string, config: Config, lastGate?: Gate): Core {
    const core = new Core(this.name, config, lastGate ? { ...this.coreOptions, lastGate } : this.coreOptions)
    core.reporter.partOf(this.reporter, key)
    this.onNewKey(core)
    return core
  }

  seat(key: string, core: Core): Pinned | undefined {
    const config = this.plans.configOr(key, core.config)
    const now = this.timer.now()
    const entry = this.add(key, config, now)
    return entry && this.pinned(entry, config, now, core)
  }

  drop(core: Core): void {
    addTotals(this.reporter.totals, core.reporter.totals)
  }

  nextRoomAt(): number {
    return Math.max(this.keys.table.nextFreeAt, this.timer.now() + SHORTEST_WAIT)
  }

  addWaiting(calls: number): void {
    this.reporter.inFlight += calls
    this.metrics.coverRest()
  }

  refuse(key: string, span: Tracer.AnySpan | undefined): Effect.Effect<never, BulkheadFull> {
    const error = refusedBy(this.identity, bulkheadFull(this.name, this.keys.table.capacity, "tooManyKeys"))
    const decision = { _tag: "Refused", error, key } as const
    this.reporter.report(decision, span)
    return Effect.fail(error)
  }

  reconfigure(config: Config): void {
    const { keys, timer } = this
    const changes = changesBetween(this.config, config)
    const plans = (this.plans = new Plans(this.name, config, this.plans.optionsFor))
    for (const [key, core] of this.allCores()) core.reconfigure(plans.configOr(key, core.config))
    for (const entry of keys.table.entries.values()) {
      const { key, value } = entry
      if (value instanceof Dormant) entry.value = Dormant.under(plans.configOr(key, value.config), timer.now(), value)
    }
    keys.table.reconsider(timer.now())
    this.lobby.serve()
    this.reporter.report({ _tag: "Reconfigured", changes }, undefined)
  }

  snapshot(): Snapshot {
    const { capacity, entries, evicted } = this.keys.table
    const now = this.timer.now()
    const sum = this.reporter.counts()
    const open: Array<string> = []
    const forced: Array<string> = []
    const failing: Array<string> = []
    const full: Array<string> = []
    for (const [key, core] of this.keys.cores()) {
      const { inFlight, lingering, totals } = core.reporter
      const slots = core.gate(BulkheadGate)?.snapshot()
      addTotals(sum, { inFlight, lingering, totals })
      if (core.gate(BreakerGate)?.isRefusing(now)) open.push(key)
      if (core.gate(BreakerGate)?.isForced(now)) forced.push(key)
      if (core.reporter.failing()) failing.push(key)
      if (slots !== undefined && slots.running >= slots.limit) full.push(key)
    }
    return {
      name: this.name,
      ...sum,
      settings: settingsOf(this.config),
      ...(this.config.observeOnly && { observeOnly: true }),
      keys: { size: entries.size, capacity, evicted, open, forced, failing, full }
    }
  }

  troubles(): Array<Trouble> {
    return [...this.reporter.symptoms.troubles(), ...summarize(this.troublesOfParts(), "the keys")]
  }

  /** A key that is over its own limit is what the limit is there for, so that is only a warning. */
  troublesOf(key: string, core = this.find(key)): Array<Trouble> {
    const troubles = core?.troubles() ?? []
    return troubles.map((trouble) => ({ ...(trouble.reason === "callsRefused" ? spared(trouble) : trouble), key }))
  }

  troublesOfParts(): Array<Trouble> {
    return this.byKey().flatMap(([key, core]) => this.troublesOf(key, core))
  }

  /** Calls that come later are still protected, but leave no series behind. */
  close(): Effect.Effect<void> {
    const reporters = this.allCores().map(([, core]) => core.reporter)
    return Effect.map(awaitLingering(this.name, reporters), () => {
      this.metrics.close()
      this.removeFindings()
      this.reporter.close()
      this.timer.stopIfIdle()
    })
  }

  /** Unlike `byKey`, it has the keys that are waiting for room too. */
  allCores(): ReadonlyArray<readonly [key: string, core: Core]> {
    return [...this.keys.cores(), ...Array.from(this.lobby.guests, ([key, { core }]) => [key, core] as const)]
  }

  /** Keeps the key until `release`. Returns nothing if it is new, there is no room for it, or others wait for room. */
  private acquire(key: string, config: Config, now: number): Key | undefined {
    const { guests } = this.lobby
    const isBehindOthers = guests.size > 0 && (config === this.config || guests.has(key))
    return this.keys.table.acquire(key) ?? (isBehindOthers ? undefined : this.add(key, config, now))
  }

  private add(key: string, config: Config, now: number): Key | undefined {
    const { table } = this.keys
    if (!table.makeRoom(config !== this.config, now)) return undefined
    this.metrics.add(key)
    const dormant = Dormant.under(config, now)
    if (table.entries.size >= FEW_KEYS) dormant.coarsen()
    return table.add(key, dormant)
  }

  private pinned(entry: Key, config: Config, now: number, given?: Core): Pinned {
    const core = this.keys.wake(entry, now, given)
    if (core.config !== config) core.reconfigure(config)
    return { host: core, release: () => this.release(entry) }
  }

  /** A call that is only observed runs even if its key finds no room, outside any key. */
  private placeToObserve(config: Config, waits: boolean | undefined): Place {
    const { identity, name, reporter, timer } = this
    if (waits !== true) reporter.countWould(bulkheadFull(name, 0, "tooManyKeys"))
    const plan = tapped(identity, liftedPlan(config, constVoid))
    return { host: { name, identity, plan, reporter, sqlAilment: undefined, timer } }
  }

  private configOf(key: string): Config {
    // An empty label is the same as none, so its series would clash with those of the whole.
    if (typeof key === "string" && key.length > 0 && key.length <= LONGEST_KEY) return this.plans.configOf(key)
    const got = show(typeof key === "string" ? key.slice(0, LONGEST_KEY) : key)
    throw new TypeError(`A key of ${JSON.stringify(this.name)}: expected 1 to ${LONGEST_KEY} characters, got ${got}`)
  }
}
