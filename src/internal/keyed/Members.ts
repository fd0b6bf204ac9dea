import * as Effect from "effect/Effect"
import { constTrue, constVoid } from "effect/Function"
import type * as Tracer from "effect/Tracer"
import type { BulkheadFull } from "../../Errors.ts"
import type { Decision } from "../../Event.ts"
import type { Snapshot } from "../../KeyedPolicy.ts"
import { KeyTable } from "../collections/KeyTable.ts"
import type { Config } from "../config/Config.ts"
import { sectionsOf } from "../config/sections.ts"
import { SECTION_KINDS } from "../sections/all.ts"
import { BulkheadGate } from "../sections/bulkhead/BulkheadGate.ts"
import type { Meters } from "../sections/rateLimit/machines/Meters.ts"
import { RateGate } from "../sections/rateLimit/RateGate.ts"
import type { Gate, GateKind } from "../runner/Gate.ts"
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
import { isFull, type Reading, spared, summarize } from "../telemetry/findings.ts"
import type { PolicyMetrics } from "../telemetry/metrics/PolicyMetrics.ts"
import type { Reporter } from "../telemetry/Reporter.ts"
import type { Trouble } from "../telemetry/Symptoms.ts"
import type { Timer } from "../time/Timer.ts"
import { Core, type CoreOptions, type Surroundings } from "../policy/Core.ts"
import { Awake, AwakeKeys } from "./AwakeKeys.ts"
import { Key } from "./Key.ts"
import { KeyMetrics } from "./KeyMetrics.ts"
import { Lobby } from "./Lobby.ts"
import { type OptionsFor, Plans } from "./Plans.ts"
import { Shortcut } from "./Shortcut.ts"

/** Up to this many keys, each has a core from its first call, and so has counts of its own, and an exact rate limit. */
const FEW_KEYS = 1000

export const KeysSchema = Struct({
  capacity: withDefault(integer(1), 100_000),
  idleAfter: withDefault(PositiveDuration, "10 minutes"),
  metrics: withDefault(Flag, true),
  optionsFor: optional(callback<OptionsFor>())
})

/** One key's core, which is kept until `release` is called. */
export interface Pinned {
  readonly host: Core
  readonly release: () => void
}

/** A keyed policy's state: its keys, and what they have in common. */
export class Members {
  readonly kind = "keyed"
  readonly name: string
  readonly identity: Identity
  readonly timer: Timer
  /** Has the counts that no key's core has, and every key's durations. It carries every key's events to subscribers. */
  readonly reporter: Reporter
  readonly gateKinds: ReadonlyArray<GateKind>
  readonly table: KeyTable<Key>
  /** Called with each new core, before its first call. Test layers set it. */
  onNewKey: (core: Core) => void = constVoid
  /** A core with no gates, for what is said of all keys together. No call goes through it. */
  private readonly whole: Core
  private plans: Plans
  private readonly awake: AwakeKeys
  private readonly lobby = new Lobby(this)
  private readonly coreOptions: CoreOptions
  private readonly hasOnlyRateLimit: boolean
  private readonly metrics: KeyMetrics

  constructor(
    name: string,
    keys: typeof KeysSchema.Type,
    config: Config,
    around: Surroundings,
    metrics: PolicyMetrics
  ) {
    const kinds = SECTION_KINDS.filter(({ section }) => config[section] !== undefined)
    this.name = name
    this.identity = around.identity
    this.plans = new Plans(name, config, keys.optionsFor)
    this.coreOptions = { ...around, kinds }
    this.whole = new Core(name, config, { ...around, kinds: [] })
    this.timer = this.whole.timer
    this.reporter = this.whole.reporter
    this.gateKinds = kinds.filter(isGateKind)
    this.hasOnlyRateLimit = sectionsOf(config.options).join() === "rateLimit"
    this.awake = new AwakeKeys(this, keys.capacity)
    this.table = new KeyTable(keys.capacity, keys.idleAfter, (key) => {
      this.awake.drop(key)
      this.metrics.remove(key.name)
    })
    this.metrics = new KeyMetrics(this, metrics, keys.metrics)
    this.reporter.watch((decision: Decision & { readonly key?: string }) => {
      if (this.table.entries.has(decision.key!)) this.metrics.hear(decision, decision.key!, this.timer.now())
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
  find(name: string): Core | undefined {
    const key = this.table.entries.get(name)
    return key && this.wake(key)
  }

  /** Where a key that has a call stands with its rate limit. Unlike `find`, it wakes no key that has taken a shortcut. */
  rateOf(name: string): { readonly config: Config; readonly available: number; readonly restedIn: number } | undefined {
    const { config, state } = this.table.entries.get(name) ?? {}
    if (config?.rateLimit === undefined || state === undefined) return undefined
    const now = this.timer.now()
    const limit = state instanceof Awake ? state.core.gate(RateGate)!.limit : undefined
    const meters = limit?.meters ?? (state as Meters)
    return { config, available: (limit ?? meters.starts).available(now), restedIn: meters.keepFor(now) }
  }

  names(): Iterable<string> {
    return this.table.entries.keys()
  }

  /** Leaves out the keys that are dormant, and has those that wait for room. */
  byKey(): ReadonlyArray<readonly [key: string, core: Core]> {
    return this.awake.cores()
  }

  /** A key that waits for room has calls to count, but what they hold at its gates is not in use. */
  readings(isIncluded: (key: string) => boolean = constTrue): ReadonlyArray<Reading> {
    const readings = [this.whole.reading()]
    for (const [key, core] of this.byKey()) {
      if (isIncluded(key)) readings.push(this.lobby.keys.has(key) ? core.reporter.withParts() : core.reading())
    }
    return readings
  }

  /** The place for a call. Nothing if the key is new, there is no room for it, and the call does not wait. */
  enter(name: string, waits?: boolean): Place | undefined {
    const config = this.configOf(name)
    const now = this.timer.now()
    const key = this.acquire(name, config, now)
    if (key === undefined && config.observeOnly) return this.placeToObserve(config, waits)
    if (key === undefined) return waits === true ? this.pinned(this.waitForRoom(name, config, now), now) : undefined
    const mayStayDormant = this.hasOnlyRateLimit && this.table.entries.size > FEW_KEYS
    return mayStayDormant && Shortcut.isOpenTo(key, now) ? new Shortcut(this, key) : this.pinned(key, now)
  }

  /** A key's core, for an order. Nothing if the key is new, and there is no room for it. */
  pin(name: string): Pinned | undefined {
    const now = this.timer.now()
    const key = this.acquire(name, this.configOf(name), now)
    return key && this.pinned(key, now)
  }

  wake(key: Key): Core {
    return this.awake.wake(key, this.timer.now())
  }

  release(key: Key): void {
    const { lobby } = this
    const now = this.timer.now()
    if (!lobby.keys.has(key.name)) this.table.release(key, now)
    else if (--key.users === 0) {
      lobby.keys.delete(key.name)
      this.awake.drop(key)
    }
    if (lobby.queue.size > 0) lobby.serve(now)
  }

  makeCore({ config, name }: Key, lastGate?: Gate): Core {
    const core = new Core(this.name, config, lastGate ? { ...this.coreOptions, lastGate } : this.coreOptions)
    core.reporter.partOf(this.reporter, name)
    this.onNewKey(core)
    return core
  }

  /** Moves a key from the lobby to the table, if there is room. */
  seat(key: Key): boolean {
    const config = this.plans.configOr(key.name, key.config)
    const now = this.timer.now()
    if (!this.table.makeRoom(config !== this.config, now)) return false
    this.lobby.keys.delete(key.name)
    this.add(key).configure(config, now)
    return true
  }

  refuse(key: string, span: Tracer.AnySpan | undefined): Effect.Effect<never, BulkheadFull> {
    const error = refusedBy(this.identity, bulkheadFull(this.name, this.table.capacity, "tooManyKeys"))
    const decision = { _tag: "Refused", error, key } as const
    this.reporter.report(decision, span)
    this.reporter.countRefusedCall(error)
    return Effect.fail(error)
  }

  reconfigure(config: Config): void {
    const { lobby, table, timer } = this
    const plans = (this.plans = new Plans(this.name, config, this.plans.optionsFor))
    for (const key of [...table.entries.values(), ...lobby.keys.values()]) {
      key.configure(plans.configOr(key.name, key.config), timer.now())
    }
    table.reconsider(timer.now())
    lobby.serve(timer.now())
    this.whole.reconfigure(config)
  }

  snapshot(): Snapshot {
    const { capacity, entries, evicted } = this.table
    const now = this.timer.now()
    const seated = this.seated()
    const keysWhere = (test: (core: Core) => unknown): Array<string> =>
      seated.filter(([, core]) => test(core)).map(([key]) => key)
    const open = keysWhere(({ breaker }) => breaker?.isRefusing(now))
    const forced = keysWhere(({ breaker }) => breaker?.isForced(now))
    const failing = keysWhere(({ reporter }) => reporter.failing())
    const full = keysWhere((core) => isFull(core.gate(BulkheadGate)?.snapshot()))
    return { ...this.whole.snapshot(), keys: { size: entries.size, capacity, evicted, open, forced, failing, full } }
  }

  troubles(): Array<Trouble> {
    return [...this.whole.troubles(), ...summarize(this.troublesOfParts(), "the keys")]
  }

  /** A key that is over its own limit is what the limit is there for, so that is only a warning. */
  troublesOf(key: string, core = this.find(key)): Array<Trouble> {
    const troubles = core?.troubles() ?? []
    return troubles.map((trouble) => ({ ...(trouble.reason === "callsRefused" ? spared(trouble) : trouble), key }))
  }

  troublesOfParts(): Array<Trouble> {
    return this.seated().flatMap(([key, core]) => this.troublesOf(key, core))
  }

  private seated(): ReadonlyArray<readonly [key: string, core: Core]> {
    return this.byKey().filter(([key]) => !this.lobby.keys.has(key))
  }

  /** Keeps the key until `release`. Returns nothing if it is new, there is no room for it, or others wait for room. */
  private acquire(name: string, config: Config, now: number): Key | undefined {
    const { lobby, table } = this
    const key = table.acquire(name)
    key?.configure(config, now)
    if (key !== undefined) return key
    const isKnown = config !== this.config
    const isBehindOthers = lobby.keys.size > 0 && (!isKnown || lobby.keys.has(name))
    return isBehindOthers || !table.makeRoom(isKnown, now) ? undefined : this.add(this.newKey(name, config, now))
  }

  /** Keeps the key in the lobby until `release`. */
  private waitForRoom(name: string, config: Config, now: number): Key {
    const waiting = this.lobby.keys.get(name)
    const key = waiting ?? this.newKey(name, config, now)
    if (waiting === undefined) this.awake.wake(key, now, this.lobby.add(key))
    else key.users++
    this.metrics.coverRest()
    return key
  }

  private newKey(name: string, config: Config, now: number): Key {
    return new Key(name, config, this.table.entries.size >= FEW_KEYS, now)
  }

  private add(key: Key): Key {
    this.metrics.add(key.name)
    this.table.add(key)
    return key
  }

  private pinned(key: Key, now: number): Pinned {
    return { host: this.awake.wake(key, now), release: () => this.release(key) }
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
