import type * as Context from "effect/Context"
import type { Decision } from "../../Event.ts"
import type { Core } from "../policy/Core.ts"
import { registerGauges, registerMetrics } from "../telemetry/metrics/register.ts"
import type { Metered } from "../telemetry/metrics/series.ts"

/** A metrics server pays for every series, so only this many keys have gauges of their own. */
const MOST_LABELLED = 1000
/** A key keeps its label for this many milliseconds after its trouble, so that a flood cannot make series without end. */
const TROUBLE_LASTS = 60_000

const TROUBLE: ReadonlyArray<Decision["_tag"]> = ["Refused", "TimedOut", "StateChanged", "Forced", "Failing", "Found"]

/** What the metrics need of a keyed policy. */
export interface MeteredKeys {
  /** The settings in force, which a reload replaces. */
  readonly config: NonNullable<Metered["config"]>
  find(key: string): Core | undefined
  byKey(): Iterable<readonly [key: string, core: Core]>
}

/**
 * A keyed policy's series. Counters cover all keys. The first keys to come have gauges of their own, until keys in
 * trouble need their places, and the rest share gauges with no `key` label.
 */
export class KeyMetrics {
  private readonly whole: Metered
  private readonly keys: MeteredKeys
  private readonly context: Context.Context<never>
  private readonly most: number
  /** How to remove the gauges of each key that has any, and under `""` those of the rest. */
  private readonly labelled = new Map<string, () => void>()
  private readonly calm = new Set<string>()
  /** When each was last in trouble, the earliest first. */
  private readonly troubled = new Map<string, number>()
  private removeCounters: (() => void) | undefined

  constructor(whole: Metered, keys: MeteredKeys, context: Context.Context<never>, labelsKeys: boolean) {
    this.whole = whole
    this.keys = keys
    this.context = context
    this.most = labelsKeys ? MOST_LABELLED : 0
    const parts = (): ReadonlyArray<Core> => Array.from(keys.byKey(), ([, core]) => core)
    const source: Metered = {
      ...whole,
      parts,
      keyGauges: [],
      get config() {
        return keys.config
      }
    }
    this.removeCounters = registerMetrics(source, context, undefined)
  }

  add(key: string): void {
    if (this.hasRoom) this.label(key)
    else this.coverRest()
  }

  coverRest(): void {
    if (this.labelled.has("")) return
    const parts = (): ReadonlyArray<Core> =>
      [...this.keys.byKey()].filter(([key]) => !this.labelled.has(key)).map(([, core]) => core)
    this.addGauges("", { ...this.whole, parts })
  }

  hear({ _tag }: Decision, key: string, now: number): void {
    if (this.most === 0 || !TROUBLE.includes(_tag)) return
    if (!this.labelled.has(key)) {
      if (!this.makeRoom(now)) return
      this.label(key)
    }
    this.calm.delete(key)
    this.troubled.delete(key)
    this.troubled.set(key, now)
  }

  remove(key: string): void {
    const removeGauges = this.labelled.get(key)
    if (removeGauges === undefined) return
    for (const keys of [this.labelled, this.calm, this.troubled]) keys.delete(key)
    removeGauges()
  }

  /** Keys that come later leave no series behind. */
  close(): void {
    for (const key of this.labelled.keys()) this.remove(key)
    this.removeCounters?.()
    this.removeCounters = undefined
  }

  private get hasRoom(): boolean {
    return this.calm.size + this.troubled.size < this.most
  }

  private label(key: string): void {
    const { name, sections } = this.whole
    const core = (): Core => this.keys.find(key)!
    this.calm.add(key)
    this.addGauges(key, {
      name,
      sections,
      get reporter() {
        return core().reporter
      },
      stateOf: (kind) => core().stateOf(kind)
    })
  }

  private addGauges(key: string, source: Metered): void {
    this.labelled.set(key, this.removeCounters ? registerGauges(source, this.context, key) : () => {})
  }

  private makeRoom(now: number): boolean {
    if (this.hasRoom) return true
    const [calm] = this.calm
    const [[oldest, troubledAt] = ["", now]] = this.troubled
    const key = calm ?? (now - troubledAt > TROUBLE_LASTS ? oldest : undefined)
    if (key !== undefined) this.remove(key)
    return key !== undefined
  }
}
