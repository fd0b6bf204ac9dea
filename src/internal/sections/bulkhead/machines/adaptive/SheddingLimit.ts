import {
  acceptedShare,
  isMostlyRefused,
  judgeEasing,
  shareSentWithNoSlot,
  slotsAfter,
  slotsAfterCalm
} from "./sheddingRules.ts"

interface Easing {
  /** Fractional, and below 1 when even one call at a time is too much, as it can be under a quota. */
  slots: number
  readonly since: number
  readonly acceptedBefore: number
  /** Stretches in which it helped, less those in which it did not. It ends below zero. */
  confidence: number
  /** Builds up with each call that finds no slot. A whole one lets a call through. */
  turn: number
}

/** Milliseconds. With no refusal for this long, the overload is over. */
const OVER_AFTER = 5000
/** Enough to outlast a run of bad luck, and little enough to let go soon when the cause changes. */
const MAX_CONFIDENCE = 4
/** Answers to let pass after easing off did not help. It doubles each time, so that trying costs ever less. */
const FIRST_REST = 500
const LONGEST_REST = 8000

/** Older answers fade beyond this many, so that a change shows. */
const REMEMBERED_ANSWERS = 400

const emptyTally = () => ({ asked: 0, accepted: 0, refused: 0 })

/** A limit for a dependency that answers "overload". It eases off for as long as `sheddingRules.ts` finds that it helps. */
export class SheddingLimit {
  private easing: Easing | undefined = undefined
  private tally = emptyTally()
  private tallyStartedAt = 0
  /** Unset while there is no overload. */
  private lastRefusalAt: number | undefined = undefined
  private restLeft = 0
  private nextRest = FIRST_REST

  get limit(): number {
    return this.easing === undefined ? Infinity : Math.max(1, this.easing.slots)
  }

  /** Whether an attempt may ask for a slot. A refusal frees its slot at once, so one slot alone would not slow them. */
  allows(now: number): boolean {
    if (this.lastRefusalAt === undefined) return true
    const sinceRefusal = now - this.lastRefusalAt
    if (sinceRefusal >= OVER_AFTER) this.reset()
    this.tally.asked++
    const { easing } = this
    if (easing === undefined) return true
    easing.slots = Math.max(easing.slots, Math.floor(slotsAfterCalm(sinceRefusal)))
    if (easing.slots >= 1) return true
    easing.turn += shareSentWithNoSlot(easing.acceptedBefore)
    if (easing.turn < 1) return false
    easing.turn--
    return true
  }

  /** `others` counts the attempts that are still running. */
  record(
    answer: "accepted" | "refused",
    { others, startedAt }: { others: number; startedAt: number },
    now: number
  ): void {
    if (this.lastRefusalAt === undefined) {
      if (answer === "accepted") return
      this.restartTally(now)
    }
    if (answer === "refused") this.lastRefusalAt = now
    if (this.easing !== undefined && startedAt < this.easing.since) return
    this.tally[answer]++
    if (this.easing !== undefined) {
      this.easing.slots = slotsAfter(answer, { slots: this.easing.slots, others })
      this.reviewEasing(this.easing, now)
    } else {
      this.reviewFullLoad(others, now)
    }
  }

  private reviewFullLoad(others: number, now: number): void {
    const { tally } = this
    if (--this.restLeft < 0 && isMostlyRefused(tally, now - this.tallyStartedAt)) {
      this.easing = { slots: others, since: now, acceptedBefore: acceptedShare(tally), confidence: 0, turn: 0 }
      this.restartTally(now)
    } else if (tally.accepted + tally.refused >= REMEMBERED_ANSWERS) {
      tally.accepted /= 2
      tally.refused /= 2
    }
  }

  private reviewEasing(easing: Easing, now: number): void {
    const finding = judgeEasing(this.tally, easing.acceptedBefore)
    if (finding === "tooEarly") return
    this.restartTally(now)
    easing.confidence = Math.min(MAX_CONFIDENCE, easing.confidence + (finding === "helped" ? 1 : -1))
    if (easing.confidence >= 0) return
    this.easing = undefined
    this.restLeft = this.nextRest
    this.nextRest = Math.min(LONGEST_REST, 4 * this.nextRest)
  }

  private restartTally(now: number): void {
    this.tally = emptyTally()
    this.tallyStartedAt = now
  }

  private reset(): void {
    this.easing = undefined
    this.lastRefusalAt = undefined
    this.restLeft = 0
    this.nextRest = FIRST_REST
  }
}
