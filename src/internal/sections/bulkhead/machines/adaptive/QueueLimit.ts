import { judgeProbeRound, showsThrashing } from "./probeRules.ts"
import { isIdle, isOftenReached, judgeIdleRound, judgeRound } from "./queueRules.ts"
import { type Round, Rounds } from "./Rounds.ts"

/** Times are in milliseconds. */
export interface Sample {
  readonly latency: number
  /** The slots in use as the attempt ended. */
  readonly running: number
  readonly isAtLimit: boolean
  /** The time limit, or `Infinity`. */
  readonly timeAllowed: number
}

interface Probe {
  /** Restored if the probe is broken off. */
  readonly limitBefore: number
  previous: Round | undefined
}

/** After a cut to this many calls or fewer, their latency is taken as the baseline with no probe. */
const TOO_FEW_TO_QUEUE = 8
/** A queue is still draining while each round's latency is under this share of the one before. */
const DRAINING_LATENCY_SHARE = 0.8
/** Latency is averaged over about this many rounds, so that one lucky round does not become the baseline. */
const AVERAGED_ROUNDS = 8
/** `shareAtLimit` covers about this many attempts: enough to measure a share of under one in a hundred. */
const AVERAGED_ATTEMPTS = 500
/** Only this share of a round's throughput counts as capacity, because the best of many rounds is partly luck. */
const TRUSTED_THROUGHPUT_SHARE = 0.85
/** Thrashing is over at this many times the throughput that its probe saw. Halving can miss the peak by less. */
const OUTGROWN = 1.6

/**
 * A limit that keeps the queue inside a dependency short. It measures attempts in rounds, and after each round
 * applies what `queueRules.ts` decides or, while it is probing for the baseline, what `probeRules.ts` decides.
 */
export class QueueLimit {
  /** Only this class writes it. */
  limit: number
  /** The dependency's latency without a queue; `Infinity` until the first round ends. Only this class writes it. */
  baseline = Infinity
  private ceiling: number
  private readonly rounds = new Rounds()
  private probe: Probe | undefined = undefined
  /** The last round's latency, while a queue drains after a cut. Where that stops falling is the baseline. */
  private drainingLatency: number | undefined = Infinity
  private averageLatency = 0
  private lastReachedAt = -Infinity
  // These five are described in `QueueContext`.
  private capacity = Infinity
  private shareAtLimit = 0
  private roundsHeldBack = 0
  private hasProbed = false
  private thrashes = false
  /** The best throughput of the probe that found it to thrash. */
  private thrashingThroughput = 0

  constructor(ceiling: number) {
    this.ceiling = ceiling
    this.limit = ceiling
  }

  setCeiling(ceiling: number): void {
    this.limit = this.limit === this.ceiling ? ceiling : Math.min(this.limit, ceiling)
    this.ceiling = ceiling
  }

  /** Concurrency has been cut from outside, so the round and the probe in progress no longer mean anything. */
  restartAfterCut(concurrency: number): void {
    this.moveTo(this.probe?.limitBefore ?? this.limit, { running: 0 })
    this.probe = undefined
    if (concurrency <= TOO_FEW_TO_QUEUE) {
      // The next rounds give both the baseline and the capacity.
      this.drainingLatency = Infinity
      this.capacity = 0
    } else {
      // Any throughput now looks like a fall, so the next sign of a queue starts a probe.
      this.drainingLatency = undefined
      this.capacity = Infinity
    }
  }

  /** A probe in progress is dropped, since its rounds would no longer compare. */
  raiseBy(factor: number): void {
    if (this.limit === this.ceiling) return
    this.moveTo((this.probe?.limitBefore ?? this.limit) * factor, { running: 0 })
    this.probe = undefined
  }

  record({ isAtLimit, latency, running, timeAllowed }: Sample, now: number): void {
    if (isAtLimit) this.lastReachedAt = now
    this.shareAtLimit += ((isAtLimit ? 1 : 0) - this.shareAtLimit) / AVERAGED_ATTEMPTS
    const round = this.rounds.add({ latency, running }, now)
    if (round === undefined) return
    if (this.probe !== undefined) return this.afterProbeRound(this.probe, round, timeAllowed)

    if (this.limit === this.ceiling) this.hasProbed = false
    if (this.limit === this.ceiling || round.throughput > OUTGROWN * this.thrashingThroughput) this.thrashes = false
    this.trackBaseline(round.latency)
    if (isIdle(round, now - this.lastReachedAt)) this.afterIdleRound(round)
    else this.afterRound(round, timeAllowed)
  }

  /** Ordinary rounds only lower the baseline. It takes a probe or a cut to raise it. */
  private trackBaseline(latency: number): void {
    const isDraining = this.drainingLatency !== undefined && latency < DRAINING_LATENCY_SHARE * this.drainingLatency
    this.drainingLatency = isDraining ? latency : undefined
    if (isDraining) return this.resetBaseline(latency)
    this.averageLatency += (latency - this.averageLatency) / AVERAGED_ROUNDS
    this.baseline = Math.min(this.baseline, this.averageLatency)
  }

  private afterIdleRound(round: Round): void {
    const { baseline, ceiling, limit } = this
    this.limit = judgeIdleRound(round, { baseline, ceiling, limit }).limit
  }

  private afterRound(round: Round, timeAllowed: number): void {
    const { baseline, ceiling, limit, shareAtLimit } = this
    this.capacity = Math.max(this.capacity, TRUSTED_THROUGHPUT_SHARE * round.throughput)
    if (limit < ceiling && isOftenReached({ ceiling, limit, shareAtLimit })) this.roundsHeldBack++

    const { capacity, hasProbed, roundsHeldBack, thrashes } = this
    const decision = judgeRound(round, {
      baseline,
      capacity,
      ceiling,
      hasProbed,
      limit,
      roundsHeldBack,
      shareAtLimit,
      thrashes,
      timeAllowed
    })
    switch (decision.action) {
      case "keep":
        return
      case "move":
        return this.moveTo(decision.limit, { running: round.peakConcurrency })
      case "probe":
        this.roundsHeldBack = 0
        this.hasProbed = true
        this.probe = { limitBefore: limit, previous: undefined }
        return this.rounds.restart({ skip: round.peakConcurrency })
    }
  }

  private afterProbeRound(probe: Probe, round: Round, timeAllowed: number): void {
    const { previous } = probe
    if (previous !== undefined && showsThrashing(previous, round)) {
      this.thrashes = true
      this.thrashingThroughput = round.throughput
    }
    const { baseline, ceiling, limit, thrashes } = this
    const decision = judgeProbeRound(round, { baseline, ceiling, limit, previous, thrashes, timeAllowed })
    switch (decision.reason) {
      case "firstRound":
      case "latencyFell":
        probe.previous = round
        return this.moveTo(decision.limit, { running: round.peakConcurrency })
      case "mixedWorkload":
        this.probe = undefined
        return this.resetBaseline(decision.baseline)
      case "baselineFound":
        this.probe = undefined
        this.capacity = decision.capacity
        this.resetBaseline(decision.baseline)
        return this.moveTo(decision.limit, { running: round.peakConcurrency })
    }
  }

  private resetBaseline(latency: number): void {
    this.baseline = latency
    this.averageLatency = latency
  }

  private moveTo(limit: number, { running }: { readonly running: number }): void {
    this.limit = Math.max(1, Math.min(this.ceiling, limit))
    // Attempts that are running show the old limit. A higher one also takes time to fill, if the traffic ever fills it.
    const whileFilling = Math.min(this.limit, 2 * running)
    this.rounds.restart({ skip: Math.max(running, whileFilling) })
  }
}
