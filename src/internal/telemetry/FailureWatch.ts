import type { RecentCalls } from "../../Snapshot.ts"
import type { Timer } from "../time/Timer.ts"

/** Fewer failures than this are bad luck. */
const LEAST_FAILURES = 5
/** Fewer calls than this cannot show that the trouble is over. */
const LEAST_CALLS = 20
/** A shorter burst is weighed against the good calls that follow it. In milliseconds. */
const SHORTEST_PERIOD = 10_000
/** A quiet policy has this long to gather its calls. */
const LONGEST_PERIOD = 300_000
/** With only good calls for this long, nobody should be woken, even if they are too few to be sure. */
const CALM = 30_000

/**
 * Notices when a share of calls keep failing in one way. It counts in periods, the first of which begins with a failure,
 * so that it needs no timer and a successful call need not read the clock.
 */
export class FailureWatch {
  /** The latest period, for as long as calls are failing. */
  private failing: RecentCalls | undefined = undefined
  private calls = 0
  private failures = 0
  private began: number | undefined = undefined
  private lastFailureAt = -Infinity
  private lastError: string | undefined = undefined
  /** A run outlasts periods, or calls that are minutes apart could all fail unnoticed. */
  private failuresInARow = 0
  private readonly percent: number
  private readonly timer: Pick<Timer, "now">
  private readonly onChange: (isFailing: boolean, period: RecentCalls) => void

  /** Calls are failing from `percent` until under half of it, so that a share near the threshold does not come and go. */
  constructor(percent: number, timer: Pick<Timer, "now">, onChange: (isFailing: boolean, period: RecentCalls) => void) {
    this.percent = percent
    this.timer = timer
    this.onChange = onChange
  }

  get isIdle(): boolean {
    return this.began === undefined && this.failuresInARow === 0
  }

  recordSuccess(): void {
    this.calls++
    this.failuresInARow = 0
    if (this.failing !== undefined) this.judge(this.timer.now())
  }

  recordFailure(error: string | undefined): void {
    const now = this.timer.now()
    // Failures from long ago must not be taken for part of this one's period.
    if (now - this.lastFailureAt >= LONGEST_PERIOD) this.judge(now)
    if (this.began === undefined) this.begin(now)
    this.calls++
    this.failures++
    this.lastFailureAt = now
    this.lastError = error
    this.failuresInARow++
    this.judge(now)
  }

  /** The latest period, if calls are failing. */
  current(): RecentCalls | undefined {
    this.judge(this.timer.now())
    return this.failing && { ...this.failing, lastError: this.lastError }
  }

  /** How long ago the latest failure was, if that is too long for it to pass as current. */
  calmFor(): number | undefined {
    const since = this.timer.now() - this.lastFailureAt
    return since >= CALM ? since : undefined
  }

  seemsOver(): boolean {
    return this.failuresInARow === 0 && this.calmFor() !== undefined
  }

  /** Nothing more is to be recorded. */
  end(): void {
    if (this.failing !== undefined) this.onChange(false, this.failing)
  }

  /** Ends the period, if it has lasted long enough to show something. */
  private judge(now: number): void {
    const { began, calls, failures, lastError, percent } = this
    if (began === undefined || now - began < SHORTEST_PERIOD) return
    const wasFailing = this.failing !== undefined
    const failurePercent = calls === 0 ? 0 : (failures * 100) / calls
    const isHigh = failurePercent >= (wasFailing ? percent / 2 : percent)
    const isClear = isHigh ? Math.max(failures, this.failuresInARow) >= LEAST_FAILURES : calls >= LEAST_CALLS
    if (!isClear && now - began < LONGEST_PERIOD) return
    const isFailing = isHigh && (isClear || wasFailing) && now - this.lastFailureAt < LONGEST_PERIOD
    const period = { calls, failures, failurePercent, periodMillis: now - began, lastError }
    this.failing = isFailing ? period : undefined
    this.begin(isFailing ? now : undefined)
    if (isFailing !== wasFailing) this.onChange(isFailing, period)
  }

  private begin(at: number | undefined): void {
    this.began = at
    this.calls = this.failures = 0
  }
}
