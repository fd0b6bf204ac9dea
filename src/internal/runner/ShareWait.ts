import type { Reporter } from "../telemetry/Reporter.ts"

/**
 * A wait for a larger share of a fleet's limit, which an instance alone would not have had. In a hang it comes out of the
 * attempt's timeout, so that the caller waits no longer for it. A dependency that still answers gets the whole timeout.
 */
export class ShareWait {
  private readonly reporter: Reporter
  private readonly since: number
  private readonly answersBefore: number

  /** With no other attempt running, silence would show nothing. */
  static begin(reporter: Reporter, now: number): ShareWait | undefined {
    return reporter.unfinished > 0 ? new ShareWait(reporter, now) : undefined
  }

  private constructor(reporter: Reporter, since: number) {
    this.reporter = reporter
    this.since = since
    this.answersBefore = this.answers
  }

  /** An attempt keeps half of its timeout at least, since it is blamed for running out of it. */
  timeoutLeft(timeout: number, startedAt: number): number {
    return this.answers > this.answersBefore ? timeout : Math.max(timeout / 2, timeout - (startedAt - this.since))
  }

  private get answers(): number {
    const { ignored, success } = this.reporter.totals.calls
    return success + ignored
  }
}
