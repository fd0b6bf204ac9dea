import { inSeconds, type SymptomsHost, type Trouble } from "./Symptoms.ts"

/** A shorter wait is the everyday pacing of a quota. In milliseconds. */
const LONG_WAIT = 60_000

const reason = "askedToWait"

export type Holder = "retry" | "rateLimit"

/** A wait that the dependency has asked for. Calls that sit one out neither fail nor are refused, so nothing else tells of it. */
export class Hold {
  /** The rate limit's latest word replaces its earlier ones, since it has to guess what unanswered calls have used. */
  private readonly ends = { retry: -Infinity, rateLimit: -Infinity }
  private isFound = false
  private readonly host: SymptomsHost

  constructor(host: SymptomsHost) {
    this.host = host
  }

  get until(): number {
    return Math.max(this.ends.retry, this.ends.rateLimit)
  }

  hear(by: Holder, until: number, now: number): void {
    const isLong = until - now >= LONG_WAIT
    // A long wait that follows closely on another is the same trouble.
    this.clearIfOver(isLong ? now - LONG_WAIT : now)
    this.ends[by] = by === "retry" ? Math.max(this.ends.retry, until) : until
    if (this.isFound || !isLong) return
    this.isFound = true
    this.host.report({ _tag: "Found", reason, message: this.describe(now) }, undefined)
  }

  troubles(): ReadonlyArray<Trouble> {
    const now = this.host.timer.now()
    this.clearIfOver(now)
    return this.isFound ? [{ reason, severity: "warning", message: this.describe(now) }] : []
  }

  private clearIfOver(now: number): void {
    if (!this.isFound || now < this.until) return
    this.isFound = false
    this.host.report({ _tag: "Cleared", reason, message: "the wait is over" }, undefined)
  }

  private describe(now: number): string {
    return `the dependency has asked calls to wait for another ${inSeconds(this.until - now)}`
  }
}
