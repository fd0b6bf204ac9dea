import type { QuotaNews, Reading } from "../../../model/QuotaNews.ts"
import { Allowance, believed, type Messenger } from "./Allowance.ts"

/** A provider chooses its quotas' names, so their number needs a bound. */
const MOST_QUOTAS = 8

/** Shared and never written, since most providers say nothing. */
const NO_ALLOWANCES = new Map<string, Allowance>()

/** An attempt that has started. The other fields are the quota's counts at that moment. */
export interface Sent {
  readonly weight: number
  readonly startedAt: number
  readonly calls: number
  readonly units: number
  readonly unansweredCalls: number
  readonly unansweredUnits: number
}

/** What the provider has said of its own limits. It can only hold attempts back. */
export class ProviderQuota {
  /** Nothing may start before this. */
  heldUntil = -Infinity
  private allowances = NO_ALLOWANCES
  private calls = 0
  private units = 0
  private unansweredCalls = 0
  private unansweredUnits = 0

  hasSaidNothing(now: number): boolean {
    return this.heldUntil <= now && this.allowances.size === 0
  }

  /** How long until an attempt of this cost may start, behind others. */
  timeUntil(callsAhead: number, costAhead: number, cost: number, now: number): number {
    let wait = Math.max(0, this.heldUntil - now)
    if (this.allowances.size === 0) return wait
    for (const allowance of this.allowances.values()) {
      const own =
        allowance.counts === "calls"
          ? allowance.timeUntil(callsAhead, 1, now)
          : allowance.timeUntil(Math.max(callsAhead, costAhead), weightOf(cost), now)
      wait = Math.max(wait, own)
    }
    return wait
  }

  callsAvailable(now: number): number {
    if (this.timeUntil(0, 0, 0, now) > 0) return 0
    const ofCalls = [...this.allowances.values()].filter(({ counts }) => counts === "calls")
    return Math.min(...ofCalls.map((allowance) => allowance.available(now)))
  }

  /** It must be passed to `hear` once. */
  send(cost: number, now: number): Sent {
    const weight = weightOf(cost)
    if (this.allowances.size > 0) {
      for (const allowance of this.allowances.values()) allowance.spend(allowance.counts === "calls" ? 1 : weight, now)
    }
    const { unansweredCalls, unansweredUnits } = this
    this.unansweredCalls++
    this.unansweredUnits += weight
    return {
      weight,
      startedAt: now,
      calls: ++this.calls,
      units: (this.units += weight),
      unansweredCalls,
      unansweredUnits
    }
  }

  /** `sent` is missing for a stream's later news. Returns whether a wait may have changed. */
  hear(sent: Sent | undefined, news: QuotaNews | undefined, now: number): boolean {
    if (news?.readings.length && this.allowances === NO_ALLOWANCES) this.allowances = new Map()
    const { allowances } = this
    if (news !== undefined) this.heldUntil = Math.max(this.heldUntil, now + believed(news.wait))
    if (sent === undefined) return false
    this.unansweredCalls--
    this.unansweredUnits -= sent.weight
    if (news === undefined && allowances.size === 0) return false
    for (const [name, allowance] of allowances) if (allowance.isStale(now)) allowances.delete(name)
    if (news === undefined) return true
    for (const reading of news.readings) {
      const { counts, name } = reading
      if (!allowances.has(name) && allowances.size < MOST_QUOTAS) allowances.set(name, new Allowance(counts))
      allowances.get(name)?.hear(reading, this.messenger(sent, counts), news.wait, now)
    }
    return true
  }

  private messenger(sent: Sent, counts: Reading["counts"]): Messenger {
    const unanswered = counts === "calls" ? "unansweredCalls" : "unansweredUnits"
    return {
      startedAt: sent.startedAt,
      weight: sent.weight,
      position: sent[counts],
      startedSince: this[counts] - sent[counts],
      unansweredThen: sent[unanswered],
      unansweredNow: this[unanswered]
    }
  }
}

/** A call with no cost still uses some of a quota of units. */
const weightOf = (cost: number): number => Math.max(1, cost)
