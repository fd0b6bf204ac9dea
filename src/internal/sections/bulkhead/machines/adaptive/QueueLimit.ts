import { Probe } from "./Probe.ts"
import { type Round, Rounds, throughputOf } from "./Rounds.ts"

/** The wait that is allowed, in baselines: enough that the dependency is never idle, and that a gain in capacity shows. */
const WAIT_SHARE = 0.5
/** So many attempts may always wait, since a share alone leaves a small limit no room. */
const SPARE_SLOTS = 2.5
/** The most that is allowed under a time limit, as a share of the time between the baseline and that limit. */
const SPARE_TIME_SHARE = 0.3
/** The most slots that one answer adds or takes away, and the same while climbing back with no sign of a queue. */
const STEP = 1 / 6
const CLIMBING_STEP = 2
/** Answers that take only this share of the baseline show that the trouble is over. */
const RECOVERED_SHARE = 0.6
/** The latency that a step goes by is averaged over half of the attempts in flight, and at least this many. */
const FEW_ANSWERS = 4
/** The baseline, and the share of attempts at the limit, are averaged over about this many. */
const MANY_ANSWERS = 200
/** A queue is lasting if this share of attempts find every slot in use. A burst's queue empties, and costs nothing. */
const OFTEN = 0.15
/** A lowered limit could rest on a wrong baseline for ever. A probe costs a few rounds, so this keeps the cost low. */
const ROUNDS_BETWEEN_PROBES = 200
/** A cut to more slots than this may leave a queue, which would pass for the baseline unless a probe followed. */
const TOO_FEW_TO_QUEUE = 8
/** A queue alone leaves throughput at capacity. Below this share of it, the work itself may have become slower. */
const FALLEN_THROUGHPUT_SHARE = 0.3

/**
 * A limit that keeps the queue inside a dependency short. Latency beyond the baseline, which is the latency without a
 * queue, is taken as time spent waiting. Below the ceiling, each answer moves the limit by
 *
 *     step × (1 − wait ÷ allowed wait)
 *
 * The baseline only falls, except that a cut or a `Probe` measures it anew. Times are in milliseconds.
 */
export class QueueLimit {
  // Only this class writes these three.
  /** Fractional, so that small steps add up. */
  limit: number
  /** `Infinity` before the first answer. */
  baseline = Infinity
  /** The baseline when the limit was last at its ceiling. A later one may include the queue of other instances. */
  usualLatency = Infinity
  /** There is no sign of a queue, so the limit is on its way straight back to the ceiling. */
  private isClimbing = false
  private ceiling: number
  private readonly rounds = new Rounds()
  private probe: Probe | undefined = undefined
  /** Since the last cut. */
  private answers = 0
  private recentLatency = 0
  private lastingLatency = 0
  private shareAtLimit = 0
  /** The highest throughput since the last cut or probe, or `Infinity` to ask for a probe. */
  private capacity = 0
  private roundsHeldBack = 0

  constructor(ceiling: number) {
    this.limit = this.ceiling = ceiling
  }

  get isLowered(): boolean {
    return this.limit < this.ceiling
  }

  setCeiling(ceiling: number): void {
    this.limit = this.isLowered ? Math.min(this.limit, ceiling) : ceiling
    this.ceiling = ceiling
  }

  /** Answers have stopped. If they had not slowed first, it is an outage, which leaves as much room as before. */
  cutTo(limit: number): void {
    const hadSlowed = this.recentLatency > (1 + WAIT_SHARE) * this.baseline
    this.isClimbing = !hadSlowed && (this.isClimbing || !this.isLowered)
    this.answers = 0
    this.capacity = limit > TOO_FEW_TO_QUEUE && hadSlowed ? Infinity : 0
    this.probe = undefined
    this.moveTo(limit, 0)
  }

  /** A probe in progress is dropped, since its rounds would no longer compare. */
  raiseBy(factor: number): void {
    this.probe = undefined
    this.moveTo(this.limit * factor, 0)
  }

  /** An attempt was answered while `running` slots were in use. */
  record(latency: number, running: number, timeAllowed: number, now: number): void {
    this.average(latency, running)
    const round = this.rounds.add(latency, running, now)
    if (this.probe !== undefined) return round && this.afterProbeRound(this.probe, round)
    if (this.isLowered) this.step(running, timeAllowed)
    else this.usualLatency = this.baseline
    if (round === undefined || !this.isProbeDue(round, timeAllowed)) return
    this.roundsHeldBack = 0
    this.probe = new Probe(this.limit)
    this.rounds.restart(running)
  }

  private average(latency: number, running: number): void {
    const answers = ++this.answers
    this.recentLatency += (latency - this.recentLatency) / Math.min(answers, Math.max(FEW_ANSWERS, running / 2))
    this.lastingLatency += (latency - this.lastingLatency) / Math.min(answers, MANY_ANSWERS)
    this.baseline = Math.min(this.lastingLatency, answers > FEW_ANSWERS ? this.baseline : Infinity)
    this.shareAtLimit += (Number(running + 1 > this.limit) - this.shareAtLimit) / MANY_ANSWERS
  }

  private step(running: number, timeAllowed: number): void {
    const used = this.shareOfAllowedWait(this.recentLatency, running, timeAllowed)
    if (used > 1) this.isClimbing = false
    // The baseline is still being measured, and must not include a queue.
    if (this.answers < FEW_ANSWERS) return
    const isWell = this.isClimbing || this.recentLatency < RECOVERED_SHARE * this.baseline
    this.limit = this.within(this.limit + (isWell ? CLIMBING_STEP : STEP) * Math.max(-1, 1 - used))
  }

  private shareOfAllowedWait(latency: number, running: number, timeAllowed: number): number {
    const { baseline } = this
    if (latency <= baseline) return 0
    const withinTime = SPARE_TIME_SHARE * Math.max(0, timeAllowed - baseline)
    const keepsBusy = Math.max(WAIT_SHARE * baseline, (SPARE_SLOTS * latency) / running)
    return (latency - baseline) / Math.min(withinTime, keepsBusy)
  }

  private isProbeDue(round: Round, timeAllowed: number): boolean {
    this.capacity = Math.max(this.capacity, throughputOf(round))
    if (this.shareAtLimit < OFTEN) return false
    const used = this.shareOfAllowedWait(round.latency, round.concurrency, timeAllowed)
    // A queue holds up every call. If quick ones still get through, the slow ones are slow by nature.
    if (!this.isLowered) return used > 2 && round.fastestLatency > this.baseline
    return (
      ++this.roundsHeldBack >= ROUNDS_BETWEEN_PROBES || throughputOf(round) < FALLEN_THROUGHPUT_SHARE * this.capacity
    )
  }

  private afterProbeRound(probe: Probe, round: Round): void {
    const next = probe.next(round)
    if (next !== undefined) return this.moveTo(next, round.concurrency)
    this.isClimbing = false
    this.baseline = this.lastingLatency = this.recentLatency = round.latency
    this.capacity = throughputOf(round)
    this.probe = undefined
    this.moveTo(probe.foundQueue ? round.concurrency + 1 : probe.limitBefore, round.concurrency)
  }

  /** The attempts that are `running` show the old limit. */
  private moveTo(limit: number, running: number): void {
    this.limit = this.within(limit)
    this.rounds.restart(running)
  }

  private within(limit: number): number {
    return Math.max(1, Math.min(this.ceiling, limit))
  }
}
