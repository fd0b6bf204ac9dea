// "Overload" may mean what it says, or come from a broken host that would say it at any load. Only sending less tells
// them apart: if load is the cause, about as many calls succeed as before, and far fewer are refused.

/** Counts over a stretch of time. */
export interface Tally {
  /** Attempts that asked for a slot, whether or not they got one. */
  readonly asked: number
  /** Attempts that the dependency answered, with anything but "overload". */
  readonly accepted: number
  /** Attempts that it answered with "overload". */
  readonly refused: number
}

/** With fewer answers, the share accepted is too rough to compare a later one with. */
const ANSWERS_TO_START = 40
/** Milliseconds. A burst of refusals that is over sooner needs no cure. */
const TIME_TO_START = 500
/** Easing off starts when less than this share is accepted, which is when over twice as much is sent. */
const ACCEPTED_SHARE_TO_START = 0.5
/** The share must be below that by this many standard errors, since trying loses calls if it was only bad luck. */
const STANDARD_ERRORS = 1.5

/** Whether to ease off, after `elapsed` milliseconds in which nothing was held back. */
export const isMostlyRefused = (tally: Tally, elapsed: number): boolean => {
  const answers = tally.accepted + tally.refused
  if (answers < ANSWERS_TO_START || elapsed < TIME_TO_START) return false
  const standardError = Math.sqrt(ACCEPTED_SHARE_TO_START * (1 - ACCEPTED_SHARE_TO_START)) / Math.sqrt(answers)
  return acceptedShare(tally) < ACCEPTED_SHARE_TO_START - STANDARD_ERRORS * standardError
}

/** Few, because calls are being lost for nothing if load is not the cause. */
const ANSWERS_TO_JUDGE = 12
/** About the share that is accepted while easing off, if load is the cause. */
const EASED_ACCEPTED_SHARE = 0.65
/** Successes have held up if they are at least this share of what they were. */
const HELD_UP_SHARE = 0.8

/** Whether a stretch of easing off did good, given the share of attempts that were accepted before it. */
export const judgeEasing = (tally: Tally, acceptedBefore: number): "tooEarly" | "helped" | "didNotHelp" => {
  if (tally.accepted + tally.refused < ANSWERS_TO_JUDGE) return "tooEarly"
  const areFewerRefused = acceptedShare(tally) >= (acceptedBefore + EASED_ACCEPTED_SHARE) / 2
  const didSuccessesHoldUp = tally.accepted > HELD_UP_SHARE * acceptedBefore * tally.asked
  return areFewerRefused || didSuccessesHoldUp ? "helped" : "didNotHelp"
}

/** Refusals settle at this many for each accepted attempt. They are the price of noticing when there is room again. */
const SLOTS_PER_ACCEPTED = 0.3

/** A refusal takes a slot away, and an accepted attempt adds part of one. `others` counts the attempts still running. */
export const slotsAfter = (
  answer: "accepted" | "refused",
  { others, slots }: { slots: number; others: number }
): number =>
  answer === "accepted" ? Math.max(1, slots + SLOTS_PER_ACCEPTED) : Math.max(0, Math.min(slots - 1, others + 1))

/** A little more than the dependency took before, so that many instances together still keep it busy. */
const SENT_PER_ACCEPTED = 1.3
/** Even if nothing was accepted before, some calls must go through to find out whether that has changed. */
const MIN_SHARE_SENT = 1 / 32

/** The share of calls that is sent with no slot left, given the share that was accepted before easing off. */
export const shareSentWithNoSlot = (acceptedBefore: number): number =>
  Math.max(MIN_SHARE_SENT, acceptedBefore * SENT_PER_ACCEPTED)

/** Milliseconds. With no refusal for this long there is a slot again, and then twice as many every `DOUBLING_TIME`. */
const CALM_AFTER = 1000
const DOUBLING_TIME = 200

/** The slots that time alone gives back, `sinceRefusal` milliseconds after the last refusal. */
export const slotsAfterCalm = (sinceRefusal: number): number => 2 ** ((sinceRefusal - CALM_AFTER) / DOUBLING_TIME)

export const acceptedShare = ({ accepted, refused }: Tally): number => accepted / (accepted + refused)
