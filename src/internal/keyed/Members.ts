import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { Struct } from "effect/Schema"
import type * as Tracer from "effect/Tracer"
import type { BulkheadFull } from "../../Errors.ts"
import type { Snapshot } from "../../KeyedPolicy.ts"
import { KeyTable } from "../collections/KeyTable.ts"
import type { Config } from "../config/Config.ts"
import { changesBetween, settingsOf } from "../config/inForce.ts"
import { SECTION_KINDS } from "../sections/all.ts"
import { BreakerGate } from "../sections/circuitBreaker/BreakerGate.ts"
import { BulkheadGate } from "../sections/bulkhead/BulkheadGate.ts"
import type { Gate } from "../runner/Gate.ts"
import type { Place } from "../runner/Target.ts"
import { liftedPlan } from "../observing/lifting.ts"
import { bulkheadFull } from "../model/errors.ts"
import { type Identity, refusedBy } from "../model/refusals.ts"
import { show } from "../options/problems.ts"
import { Flag, integer, PositiveDuration, withDefault } from "../options/schema.ts"
import { contextForKey } from "../telemetry/keyContext.ts"
import { registerMetrics } from "../telemetry/metrics/register.ts"
import { addTotals, noTotals, Reporter } from "../telemetry/Reporter.ts"
import { spared, summarize } from "../telemetry/findings.ts"
import { registerFindings } from "../telemetry/metrics/findings.ts"
import type { Trouble } from "../telemetry/Symptoms.ts"
import { SHORTEST_WAIT, Timer } from "../time/Timer.ts"
import { awaitLingering } from "../policy/closing.ts"
import { Core, type Surroundings } from "../policy/Core.ts"
import { Lobby, type LobbyHost, type Pinned } from "./Lobby.ts"

export const LONGEST_KEY = 512

export const KeysSchema = Struct({
  capacity: withDefault(integer(1), 1000),
  idleAfter: withDefault(PositiveDuration, "10 minutes"),
  metrics: withDefault(Flag, true)
})

interface Member {
  readonly core: Core
  readonly removeMetrics: () => void
}

/** A keyed policy's state: a core for each key. */
export class Members implements LobbyHost {
  readonly kind = "keyed"
  readonly name: string
  readonly identity: Identity
  /** Counts the calls that found no room for their key, and carries every key's events to subscribers. */
  readonly reporter: Reporter
  /** Called with each new key's core, before its first call. Test layers set it. */
  onNewKey: (core: Core) => void = constVoid
  private current: Config
  private readonly table: KeyTable<Member>
  private readonly lobby = new Lobby(this)
  private readonly timer: Timer
  private readonly removeFindings: () => void
  private readonly context: Context.Context<never>
  private readonly evictedTotals = noTotals()
  private readonly labelsKeys: boolean
  private readonly removeMetrics: () => void
  private isClosed = false

  constructor(name: string, config: Config, keys: typeof KeysSchema.Type, { context, identity }: Surroundings) {
    this.name = name
    this.identity = identity
    this.current = config
    this.context = context
    this.labelsKeys = keys.metrics
    this.timer = Timer.of(context)
    this.removeFindings = registerFindings(name, context, () => this.troubles())
    this.reporter = new Reporter(name, context, this.timer)
    this.removeMetrics = registerMetrics({ name, reporter: this.reporter, sections: [] }, context, undefined)
    this.table = new KeyTable<Member>(keys.capacity, keys.idleAfter, {
      keepFor: ({ core }, now) => core.keepFor(now),
      close: (member) => this.retire(member)
    })
  }

  get config(): Config {
    return this.current
  }

  /** A key's core, if it has one. Looking neither adds the key nor keeps it. */
  find(key: string): Core | undefined {
    return this.table.entries.get(key)?.value.core
  }

  *byKey(): Iterable<readonly [key: string, core: Core]> {
    for (const [key, { value }] of this.table.entries) yield [key, value.core]
  }

  /** Returns nothing if the key is new, there is no room for it, and the call does not wait. */
  pin(key: string, waits?: boolean): Pinned | undefined {
    const { lobby, table } = this
    // An empty label is the same as none, so its series would clash with those of the whole.
    if (typeof key !== "string" || key.length === 0 || key.length > LONGEST_KEY) {
      const got = show(typeof key === "string" ? key.slice(0, LONGEST_KEY) : key)
      throw new TypeError(`A key of ${JSON.stringify(this.name)}: expected 1 to ${LONGEST_KEY} characters, got ${got}`)
    }
    const isBehindOthers = lobby.guests.size > 0 && !table.entries.has(key)
    const pinned = isBehindOthers ? undefined : this.acquire(key, this.open)
    return pinned ?? (waits === true ? lobby.pin(key) : undefined)
  }

  makeCore(key: string, lastGate?: Gate): Core {
    const context = contextForKey(this.context, key)
    const core = new Core(this.name, this.current, { context, identity: this.identity, kinds: SECTION_KINDS, lastGate })
    core.reporter.partOf(this.reporter)
    core.reporter.listen((decision) => {
      const keyed = { ...decision, key }
      if (decision._tag !== "Reconfigured") this.reporter.publish(keyed)
    })
    this.onNewKey(core)
    return core
  }

  seat(key: string, core: Core): Pinned | undefined {
    return this.acquire(key, () => this.memberOf(key, core))
  }

  drop(core: Core): void {
    // Its calls still count in the totals.
    this.retire(this.memberOf(undefined, core))
  }

  nextRoomAt(): number {
    return Math.max(this.table.nextFreeAt, this.timer.now() + SHORTEST_WAIT)
  }

  addWaiting(calls: number): void {
    this.reporter.inFlight += calls
  }

  refuse(key: string, span: Tracer.AnySpan | undefined): Effect.Effect<never, BulkheadFull> {
    const error = refusedBy(this.identity, bulkheadFull(this.name, this.table.capacity, "tooManyKeys"))
    const decision = { _tag: "Refused", error, key } as const
    this.reporter.report(decision, span)
    return Effect.fail(error)
  }

  /** While the policy only observes, a call whose key finds no room runs all the same, outside any key. */
  placeToObserve(key: string, waits: boolean | undefined): Place {
    const { identity, name, reporter, timer } = this
    const pinned = this.pin(key)
    if (pinned === undefined && waits !== true) reporter.countWould(bulkheadFull(name, 0, "tooManyKeys"))
    const plan = liftedPlan(this.current, constVoid)
    return pinned ?? { host: { name, identity, plan, reporter, sqlAilment: undefined, timer } }
  }

  reconfigure(config: Config): void {
    const changes = changesBetween(this.current, config)
    this.current = config
    for (const core of this.cores()) core.reconfigure(config)
    this.table.reconsider(this.timer.now())
    this.lobby.serve()
    this.reporter.report({ _tag: "Reconfigured", changes }, undefined)
  }

  snapshot(): Snapshot {
    const { capacity, entries, evicted } = this.table
    const now = this.timer.now()
    const sum = this.reporter.counts()
    const open: Array<string> = []
    const forced: Array<string> = []
    const failing: Array<string> = []
    const full: Array<string> = []
    addTotals(sum.totals, this.evictedTotals)
    for (const [key, { value }] of entries) {
      const { inFlight, lingering, totals } = value.core.reporter
      const slots = value.core.gate(BulkheadGate)?.snapshot()
      addTotals(sum, { inFlight, lingering, totals })
      if (value.core.gate(BreakerGate)?.isRefusing(now)) open.push(key)
      if (value.core.gate(BreakerGate)?.isForced(now)) forced.push(key)
      if (value.core.reporter.failing()) failing.push(key)
      if (slots !== undefined && slots.running >= slots.limit) full.push(key)
    }
    return {
      name: this.name,
      ...sum,
      settings: settingsOf(this.current),
      ...(this.current.observeOnly && { observeOnly: true }),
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
    return [...this.byKey()].flatMap(([key, core]) => this.troublesOf(key, core))
  }

  /** Calls that come later are still protected, but leave no series behind. */
  close(): Effect.Effect<void> {
    const reporters = this.cores().map(({ reporter }) => reporter)
    return Effect.map(awaitLingering(this.name, reporters), () => {
      this.isClosed = true
      for (const { value } of this.table.entries.values()) value.removeMetrics()
      this.removeMetrics()
      this.removeFindings()
      this.reporter.close()
      this.timer.stopIfIdle()
    })
  }

  private cores(): ReadonlyArray<Core> {
    const members = [...this.table.entries.values()].map(({ value }) => value)
    return [...members, ...this.lobby.guests.values()].map(({ core }) => core)
  }

  private acquire(key: string, open: (key: string) => Member): Pinned | undefined {
    const { lobby, table, timer } = this
    const entry = table.acquire(key, timer.now(), open)
    if (entry === undefined) return undefined
    const release = (): void => {
      table.release(entry, timer.now())
      if (lobby.queue.size > 0) lobby.serve()
    }
    return { host: entry.value.core, release }
  }

  private readonly open = (key: string): Member => this.memberOf(key, this.makeCore(key))

  private memberOf(key: string | undefined, core: Core): Member {
    const label = this.labelsKeys ? key : undefined
    return { core, removeMetrics: this.isClosed ? constVoid : registerMetrics(core, this.context, label) }
  }

  private retire({ core, removeMetrics }: Member): void {
    addTotals(this.evictedTotals, core.reporter.totals)
    removeMetrics()
  }
}
