/** Milliseconds. With no refusal for this long, the overload is over. */
const OVER_AFTER = 5000
/** Milliseconds. With no refusal for this long there is a slot again, and then twice as many every `DOUBLING_TIME`. */
const CALM_AFTER = 1000
const DOUBLING_TIME = 200
/** Older answers fade beyond this many, so that a change shows. */
const REMEMBERED_ANSWERS = 400
/** Easing off starts when under half is accepted, by this many standard errors: trying loses calls if it was bad luck. */
const STANDARD_ERRORS = 2.5
/** Fewer answers are too rough a share to compare with, and a burst that is over in fewer milliseconds needs no cure. */
const ANSWERS_TO_START = 30
const TIME_TO_START = 500
/** Refusals settle at this many for each accepted attempt. They are the price of noticing when there is room again. */
const SLOTS_PER_ACCEPTED = 0.4
/** With no slot left, more is sent than was accepted before, since the calls of many instances leave gaps by chance. */
const SENT_PER_ACCEPTED = 2.4
/** About the share that is accepted while easing off, if load is the cause. It must come halfway to that. */
const EASED_SHARE = 0.55
/** Easing off must also keep this share of the answers that there were before it. */
const KEPT_SHARE = 0.8
/** The answers by which it may fall short of either, at first and at most. Enough to outlast a run of bad luck. */
const FIRST_CREDIT = 5
const MOST_CREDIT = 15
/** Answers to let pass after easing off did not help. Each try loses a few calls. */
const REST = 500

interface Easing {
  /** The share of attempts that was accepted before it. */
  readonly acceptedBefore: number
  /** Fractional, and below 1 when even one call at a time is too much, as it can be under a quota. */
  slots: number
  /** Accepted attempts, less those that it owes for the attempts that were sent. It ends below zero. */
  credit: number
  /** The same for all that asked, whether they were sent or held back. */
  creditForAll: number
  /** Builds up with each call that finds no slot. A whole one lets a call through. */
  turn: number
}

/**
 * A limit for a dependency that answers "overload". That may mean what it says, or come from a broken host that would
 * say it at any load. Only sending less tells them apart: if load is the cause, a larger share is then accepted,
 * and about as many calls as before.
 */
export class SheddingLimit {
  private easing: Easing | undefined = undefined
  /** Counts of the attempts that were sent with nothing held back. */
  private answers = 0
  private accepted = 0
  private lastRefusalAt = -Infinity
  private restLeft = 0
  private since = 0

  get limit(): number {
    return this.easing === undefined ? Infinity : Math.max(1, this.easing.slots)
  }

  /** Whether an attempt may ask for a slot. A refusal frees its slot at once, so one slot alone would not slow them. */
  allows(now: number): boolean {
    const { easing } = this
    if (easing === undefined) return true
    const calmFor = now - this.lastRefusalAt
    easing.creditForAll -= KEPT_SHARE * easing.acceptedBefore
    if (easing.credit < 0 || easing.creditForAll < 0 || calmFor > OVER_AFTER) {
      this.startCounting(REST, now)
      return true
    }
    easing.slots = Math.max(easing.slots, Math.floor(2 ** ((calmFor - CALM_AFTER) / DOUBLING_TIME)))
    if (easing.slots >= 1) return true
    easing.turn += SENT_PER_ACCEPTED * easing.acceptedBefore
    if (easing.turn < 1) return false
    easing.turn--
    return true
  }

  /** An attempt ended while `running` slots were in use, its own included. */
  record(isRefused: boolean, running: number, now: number): void {
    if (now - this.lastRefusalAt > OVER_AFTER) {
      if (!isRefused) return
      this.startCounting(ANSWERS_TO_START, now)
    }
    if (isRefused) this.lastRefusalAt = now
    const { easing } = this
    if (easing === undefined) return this.count(isRefused, running, now)
    const owed = (easing.acceptedBefore + EASED_SHARE) / 2
    easing.credit = Math.min(MOST_CREDIT, easing.credit + Number(!isRefused) - owed)
    easing.creditForAll = Math.min(MOST_CREDIT, easing.creditForAll + Number(!isRefused))
    const { slots } = easing
    easing.slots = isRefused ? Math.max(0, Math.min(slots - 1, running)) : Math.max(1, slots + SLOTS_PER_ACCEPTED)
  }

  private count(isRefused: boolean, running: number, now: number): void {
    const kept = this.answers < REMEMBERED_ANSWERS ? 1 : 1 / 2
    this.answers = kept * this.answers + 1
    this.accepted = kept * this.accepted + Number(!isRefused)
    const share = this.accepted / this.answers
    const standardError = 1 / 2 / Math.sqrt(this.answers)
    if (--this.restLeft > 0 || now - this.since < TIME_TO_START || share >= 1 / 2 - STANDARD_ERRORS * standardError)
      return
    this.easing = { acceptedBefore: share, slots: running, credit: FIRST_CREDIT, creditForAll: FIRST_CREDIT, turn: 0 }
  }

  private startCounting(rest: number, now: number): void {
    this.easing = undefined
    this.answers = this.accepted = 0
    this.restLeft = rest
    this.since = now
  }
}
