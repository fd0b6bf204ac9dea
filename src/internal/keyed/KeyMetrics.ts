import type { Decision } from "../../Event.ts"
import type { Gauge } from "../runner/Gate.ts"
import type { Reading } from "../telemetry/findings.ts"
import type { PolicyMetrics } from "../telemetry/metrics/PolicyMetrics.ts"
import { keyGaugesOf } from "../telemetry/metrics/series.ts"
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
  private readonly metrics: PolicyMetrics
  private readonly gauges: ReadonlyArray<Gauge<Reading>>
  private readonly most: number
  private readonly calm = new Set<string>()
  /** When each was last in trouble, the earliest first. */
  private readonly troubled = new Map<string, number>()

  constructor(policy: Members, metrics: PolicyMetrics, labelsKeys: boolean) {
    this.policy = policy
    this.metrics = metrics
    this.gauges = keyGaugesOf(policy.gateKinds)
    this.most = labelsKeys ? MOST_LABELLED : 0
  }

  add(key: string): void {
    if (this.hasRoom) this.label(key)
    else this.coverRest()
  }

  coverRest(): void {
    const { gauges, metrics, policy } = this
    if (!metrics.has("")) metrics.add("", gauges, () => policy.readings((key) => !metrics.has(key)))
  }

  hear({ _tag }: Decision, key: string, now: number): void {
    if (this.most === 0 || !TROUBLE.includes(_tag)) return
    if (!this.metrics.has(key)) {
      if (!this.makeRoom(now)) return
      this.label(key)
    }
    this.calm.delete(key)
    this.troubled.delete(key)
    this.troubled.set(key, now)
  }

  remove(key: string): void {
    if (this.calm.delete(key) || this.troubled.delete(key)) this.metrics.remove(key)
  }

  private get hasRoom(): boolean {
    return this.calm.size + this.troubled.size < this.most
  }

  private label(key: string): void {
    this.calm.add(key)
    this.metrics.add(key, this.gauges, () => this.policy.find(key)!.readings())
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
