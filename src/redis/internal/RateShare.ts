import { type Core, RateGate } from "../../internal/kit.ts"
import { CATCH_UP, fading, HEADROOM, MEMORY } from "./demand.ts"
import type { Ask, Reply, Request, Spending, Tokens } from "./protocol.ts"
import type { Settings } from "./settings.ts"
import { SETTLING, Share } from "./Share.ts"

/** The rate is leased in whole parts, so that sums in Redis stay exact. */
const PARTS = 1_000_000
/** Giving up less than this part of a share is not worth an early exchange. */
const WORTH_TELLING = 0.2
/** Once an instance has gone, its calls count for up to one of these parts of `per` too long. */
const STEPS = 16

/** This instance's part of a rate limit, and the same part of its burst and its `maxCost`. */
export class RateShare extends Share {
  private readonly gate: RateGate
  private readonly limit: RateGate["limit"]
  /** Recent calls, and the time in which they came. Older ones count less. */
  private calls = 0
  private elapsed = 0
  /** The fraction of the limit that this instance's calls take up, if they go on as they are until shares can move. */
  private needs = 0
  /** The part of that which is in its window already, and will still be there by then. */
  private stays = 0
  /** Tokens that no longer fit in the share, as a fraction of the burst. */
  private toReturn = 0
  /** Redis's time less the local monotonic time. */
  private offset: number | undefined = undefined
  private askedAt: number

  constructor(core: Core, settings: Settings, hurry: () => void) {
    super(core, settings, hurry)
    this.askedAt = core.timer.now()
    this.gate = core.gate(RateGate)!
    this.gate.onAsk = (calls, gotTurn, at) => this.asked(calls, gotTurn, at)
    this.limit = this.gate.limit
  }

  ceilings(): Request["ceilings"] {
    const { limit, maxCost, per } = this.limit.config
    // Redis's JSON keeps 14 digits.
    const perSecond = (amount: number): number => Number(((amount * 1000) / per).toPrecision(6))
    return { "rate a second": perSecond(limit), ...(maxCost && { "maxCost a second": perSecond(maxCost) }) }
  }

  ask(now: number): Ask {
    const { core, limit, settings, share = 0 } = this
    const rate = this.callsPerMilli()
    // A slow rate is averaged over the time in which a few calls are due to an equal share.
    const memory = MEMORY * Math.max(settings.interval, core.fleet!.instances / this.paceToSpend(this.size()))
    const passed = now - this.askedAt
    this.askedAt = now
    this.elapsed += passed
    const perMilli = this.calls / Math.max(memory / MEMORY, this.elapsed)
    this.stays = limit.inWindowAt(now + this.horizon())
    this.needs = this.neededAt(perMilli, now)
    this.calls *= fading(passed, memory)
    this.elapsed *= fading(passed, memory)
    this.fade(this.size() / rate, now)

    const { inWindow, used } = limit.spent(now)
    const { queued } = limit
    // A larger share frees turns in a window at once. A bucket has to earn them.
    const soon = Math.max(limit.config.burst === undefined ? this.size() : 0, rate * CATCH_UP * settings.interval)
    const withQueue = queued > 0 ? Math.max(this.needs, inWindow) + queued / soon : 0
    // An instance that needs more than its share is about to use what is left, except for pieces too small for its calls.
    // Beyond an equal share, though, it has to give way to any other that asks.
    const usedSoon = Math.max(used, Math.min((used + share / PARTS) / 2, this.equalShare() / PARTS))
    return {
      ceiling: PARTS,
      wants: inParts(Math.max(this.neededAt(perMilli * HEADROOM, now), withQueue)),
      share,
      // What was started in the last `per` still counts, so that part of a share cannot be handed on yet.
      holds: Math.max(share, inParts(inWindow)),
      uses: inParts(this.needs * PARTS > share ? usedSoon : Math.min(used, this.needs))
    }
  }

  /** Each token is sent once. If that command is lost the token is too, which errs on the safe side. */
  returnTokens(leaving: boolean): Tokens | undefined {
    const { burst } = this.limit.config
    if (burst === undefined) return undefined
    const returned = Math.floor(PARTS * (this.toReturn + (leaving ? this.gate.setShare(0) : 0)))
    this.toReturn = 0
    return { returned, fillTime: burst / this.callsPerMilli() }
  }

  /** It goes with every request, since an instance may die without a last one. */
  spending(now: number): Spending | undefined {
    const { limit, offset } = this
    if (offset === undefined) return undefined
    const step = Math.ceil(limit.config.per / STEPS)
    const from = Math.floor((now + offset) / step) * step
    const stillCounts = Array.from({ length: STEPS + 1 }, (_, steps) =>
      inParts(limit.inWindowAt(Math.max(now, from - offset + steps * step)))
    )
    const amounts = stillCounts.map((amount, index) => amount - (stillCounts[index + 1] ?? 0))
    return stillCounts[0] === 0 ? undefined : { from, step, amounts }
  }

  /** A newcomer's bucket is full, but the fleet's may not be. Its part of the fleet's tokens comes with its share. */
  dropBurst(now: number): void {
    this.limit.keepOneToken(now)
  }

  take({ now: redisNow, others, rate, tokens = 0 }: Reply, now: number): void {
    const { ceiling, fair, free, share } = rate!
    // Others are waiting for this part, and get it only once Redis has heard that it was given up.
    if (share < (this.share ?? 0) * (1 - WORTH_TELLING) && free === 0) this.hurry()
    this.share = share
    this.offset = redisNow - now
    this.room = (ceiling - others.rate) / PARTS
    if (fair >= this.needs * PARTS) this.hadEnoughAt = now
    // A rate near zero would give refusals no time to retry after. This trickle is under one call in a handover.
    const trickle = 1 / (4 * this.settings.interval * this.callsPerMilli())
    this.toReturn += this.gate.setShare(Math.max(share / PARTS, Math.min(trickle, this.reserve())), tokens / PARTS)
  }

  goAlone(): void {
    const { share } = this
    const guess = 1 / this.settings.expectedInstances
    this.room = 0
    this.gate.setShare(share === undefined ? guess : Math.max(share / PARTS, this.reserve()))
  }

  protected equalShare(): number {
    return Math.floor(PARTS / this.core.fleet!.instances)
  }

  /** Returns how long a call that got no turn may wait for one. */
  private asked(calls: number, gotTurn: boolean, now: number): number {
    const { limit } = this
    const size = this.size()
    this.calls += calls
    this.fade(size / this.callsPerMilli(), now)
    if (gotTurn) {
      this.withoutWaiting += calls / size
      return 0
    }
    // A window's calls do not fade, and no larger share is on its way while they fill the fleet's.
    this.withoutWaiting = Math.max(this.withoutWaiting, this.stays)
    return this.waitFor({ amount: calls / size, present: limit.spent(now).used + limit.queued / size }, now)
  }

  /**
   * What calls at this rate will take up by the time that shares can have moved. It looks no further ahead, or twenty
   * calls in a second would claim all of a day's quota.
   */
  private neededAt(perMilli: number, now: number): number {
    const { limit } = this
    const { burst } = limit.config
    const inWindow = this.stays + perMilli / this.paceToSpend(limit.config.limit)
    if (burst === undefined) return inWindow
    const earned = (((this.share ?? 0) / PARTS) * this.callsPerMilli() * this.horizon()) / burst
    const missing = limit.spent(now).used - earned
    // Until a bucket is full again it is earning the token for a next call.
    return Math.max(inWindow, (missing > 0 ? missing + 1 / burst : 0) + perMilli / this.paceToSpend(burst))
  }

  /** The calls a millisecond that use up this many within the horizon, or the limit's own rate if that is higher. */
  private paceToSpend(calls: number): number {
    return Math.max(this.callsPerMilli(), calls / this.horizon())
  }

  private horizon(): number {
    return SETTLING * this.settings.interval
  }

  private callsPerMilli(): number {
    const { limit, per } = this.limit.config
    return limit / per
  }

  /** The most calls that the whole fleet may start at once. */
  private size(): number {
    const { burst, limit } = this.limit.config
    return burst ?? limit
  }

  /** What an idle instance keeps. */
  private reserve(): number {
    return 1 / (10 * this.core.fleet!.instances)
  }
}

const inParts = (fraction: number): number => Math.ceil(Math.min(1, fraction) * PARTS)
