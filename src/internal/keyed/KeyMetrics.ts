import type * as Context from "effect/Context"
import type { Decision } from "../../Event.ts"
import type { Core } from "../policy/Core.ts"
import { registerGauges } from "../telemetry/metrics/register.ts"
import type { Metered } from "../telemetry/metrics/series.ts"
import type { Members } from "./Members.ts"

/** A metrics server pays for every series, so only this many keys have gauges of their own. */
const MOST_LABELLED = 1000
/** A key keeps its label for this many milliseconds after its trouble, so that a flood cannot make series without end. */
const TROUBLE_LASTS = 60_000

const TROUBLE: ReadonlyArray<Decision["_tag"]> = ["Refused", "TimedOut", "StateChanged", "Forced", "Failing", "Found"]

/**
 * A keyed policy's gauges for its keys. The first keys to come have their own, until keys in trouble need their places,
 * and the rest share gauges with no `key` label.
 */
export class KeyMetrics {
  private readonly policy: Members
  private readonly context: Context.Context<never>
  private readonly most: number
  /** How to remove the gauges of each key that has any, and under `""` those of the rest. */
  private readonly labelled = new Map<string, () => void>()
  private readonly calm = new Set<string>()
  /** When each was last in trouble, the earliest first. */
  private readonly troubled = new Map<string, number>()
  private isClosed = false

  constructor(policy: Members, context: Context.Context<never>, labelsKeys: boolean) {
    this.policy = policy
    this.context = context
    this.most = labelsKeys ? MOST_LABELLED : 0
  }

  add(key: string): void {
    if (this.hasRoom) this.label(key)
    else this.coverRest()
  }

  coverRest(): void {
    if (this.labelled.has("")) return
    const { gateKinds, name, reporter, sections } = this.policy
    const parts = (): ReadonlyArray<Metered> => this.policy.parts((key) => !this.labelled.has(key))
    this.addGauges("", { name, sections, gateKinds, reporter, parts })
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
    this.isClosed = true
  }

  private get hasRoom(): boolean {
    return this.calm.size + this.troubled.size < this.most
  }

  private label(key: string): void {
    const { gateKinds, name, sections } = this.policy
    const core = (): Core => this.policy.find(key)!
    this.calm.add(key)
    this.addGauges(key, {
      name,
      sections,
      gateKinds,
      get reporter() {
        return core().reporter
      },
      stateOf: (kind) => core().stateOf(kind)
    })
  }

  private addGauges(key: string, source: Metered): void {
    this.labelled.set(key, this.isClosed ? () => {} : registerGauges(source, this.context, key))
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
