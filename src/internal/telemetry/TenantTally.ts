import type { TenantsState } from "../../Snapshot.ts"
import type { Timer } from "../time/Timer.ts"

/** A tenant with over a thirty-second of the count is sure to be kept. */
const MOST_KEPT = 64
const MOST_NAMED = 5
/** Counts halve after this many milliseconds. */
const HALF_LIFE = 10_000
/** Beyond this many in a half-life, only a sample is looked at, so that a busy policy pays little. */
const COUNTED_EXACTLY = 1000
const SAMPLE_EVERY = 16

/** The tenants that come up most often, in bounded memory. Among many, the counts are too low (Misra and Gries). */
class Frequent {
  private readonly counts = new Map<string, number>()
  private readonly timer: Timer
  private halvedAt: number
  private seen = 0
  private dice = 1
  /** The next sample stands for this many, and is taken when `untilSample` runs out. */
  private step = 1
  private untilSample = 1

  constructor(timer: Timer) {
    this.timer = timer
    this.halvedAt = timer.now()
  }

  add(id: string): void {
    if (--this.untilSample > 0) return
    const { counts } = this
    this.fade()
    counts.set(id, (counts.get(id) ?? 0) + this.step)
    if (counts.size > MOST_KEPT) {
      const middle = [...counts.values()].sort((a, b) => a - b)[MOST_KEPT / 2]!
      this.change((count) => count - middle)
    }
    // Uneven steps, so that tenants who take turns are all seen. `Random` would change what a seeded program does.
    this.dice = (this.dice * 48_271) % 2_147_483_647
    this.untilSample = this.step = ++this.seen < COUNTED_EXACTLY ? 1 : 1 + (this.dice % (2 * SAMPLE_EVERY))
  }

  top(): ReadonlyArray<{ readonly id: string; readonly count: number }> {
    this.fade()
    const all = [...this.counts].map(([id, count]) => ({ id, count }))
    return all.sort((a, b) => b.count - a.count).slice(0, MOST_NAMED)
  }

  private fade(): void {
    const halvings = Math.floor((this.timer.now() - this.halvedAt) / HALF_LIFE)
    if (halvings < 1) return
    this.halvedAt += halvings * HALF_LIFE
    this.seen = 0
    this.change((count) => Math.floor(count / 2 ** halvings))
  }

  private change(to: (count: number) => number): void {
    for (const [id, count] of this.counts) {
      if (to(count) > 0) this.counts.set(id, to(count))
      else this.counts.delete(id)
    }
  }
}

/** Which tenants have called most lately, and which were refused most. */
export class TenantTally {
  readonly calls: Frequent
  readonly refusals: Frequent

  constructor(timer: Timer) {
    this.calls = new Frequent(timer)
    this.refusals = new Frequent(timer)
  }

  state(): TenantsState {
    return {
      busiest: this.calls.top().map(({ count, id }) => ({ id, calls: count })),
      refused: this.refusals.top().map(({ count, id }) => ({ id, refusals: count }))
    }
  }
}
