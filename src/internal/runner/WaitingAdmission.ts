import * as Duration from "effect/Duration"
import { isRefusal } from "../../Errors.ts"
import { Blocked } from "./Gate.ts"
import type { Wait } from "../time/Wait.ts"
import { Admission } from "./Admission.ts"
import { Line } from "./Line.ts"
import type { Terms } from "./Terms.ts"

/** Milliseconds before asking again after `BulkheadFull`, which names no time. No call may be running to wake the line. */
const UNKNOWN_WAIT = 100
/** The retry budget frees what was spent in steps of this many milliseconds. */
const BUDGET_STEP = 500

/** The way through the gates for a call with `wait: true`. It stands in line, and sits out any refusal at the front. */
export class WaitingAdmission extends Admission {
  readonly waits = true
  private readonly line: Line
  /** Its place in the line, unless it went straight to the front. */
  private readonly place: Wait | undefined
  private rest: Wait | undefined = undefined
  private isInLine = true

  constructor(terms: Terms, { isRetry }: { readonly isRetry: boolean }) {
    super(terms, true)
    this.line = Line.of(terms.host, terms.rank)
    this.place = this.line.join(this, isRetry)
  }

  override ask(now: number): Blocked<unknown> | undefined {
    const blocked = super.ask(now)
    if (blocked === undefined) this.leaveLine()
    if (blocked?.wait === undefined || !this.isAtFront) return blocked
    return Blocked.until(this.line.atFront(blocked.wait))
  }

  override release(): void {
    super.release()
    this.leaveLine()
    this.line.wakeFront()
  }

  protected override askGates(now: number): Blocked<unknown> | undefined {
    const { terms } = this
    if (!this.isAtFront) return Blocked.until(this.place!.untilOver())
    if (terms.owesBudget) {
      if (!terms.host.budget!.tryWithdraw(now)) return this.restUntil(now + BUDGET_STEP)
      terms.owesBudget = false
    }
    return super.askGates(now)
  }

  protected override refuse(answer: Blocked<unknown>, now: number): Blocked<unknown> {
    const { error } = answer
    if (!isRefusal(error)) return super.refuse(answer, now)
    this.startOver()
    return this.restUntil(now + (error._tag === "BulkheadFull" ? UNKNOWN_WAIT : Duration.toMillis(error.retryAfter)))
  }

  private get isAtFront(): boolean {
    return this.place === undefined || this.place.result === "granted"
  }

  private restUntil(time: number): Blocked {
    this.rest = this.line.rest(this, time)
    return Blocked.until(this.rest.untilOver())
  }

  private leaveLine(): void {
    if (!this.isInLine) return
    this.isInLine = false
    this.rest?.withdraw()
    if (this.isAtFront) this.line.leaveFront()
    else this.place!.withdraw()
  }
}
