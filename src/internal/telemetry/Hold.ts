import { inSeconds, type SymptomsHost, type Trouble } from "./Symptoms.ts"

/** A shorter wait is the everyday pacing of a quota. In milliseconds. */
const LONG_WAIT = 60_000

const reason = "askedToWait"

/** A wait that the dependency has asked for. Calls that sit one out neither fail nor are refused, so nothing else tells of it. */
export class Hold {
  until = -Infinity
  private isFound = false
  private readonly host: SymptomsHost

  constructor(host: SymptomsHost) {
    this.host = host
  }

  extend(until: number, now: number): void {
    this.clearIfOver(now)
    this.until = Math.max(this.until, until)
    if (this.isFound || until - now < LONG_WAIT) return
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
