import type { Step as Written } from "../../Traffic.ts"
import { joinAlike, OUTCOMES, Step, TICK } from "./Step.ts"

/** Milliseconds in a new step. */
const STEP = 250
/** Anything older is dropped. */
const LONGEST_RECORDING = 24 * 3_600_000

/** Size is counted in cells, each of which is at most 35 bytes of JSON. The rest of a step counts as five. */
const MOST_CELLS = 16_000
const CELLS_A_STEP = 5

const CUT_OFF = OUTCOMES.indexOf("cutOff")

/** The last day of a policy's traffic, in bounded memory. It is handed the time, in milliseconds from its start. */
export class Tape {
  /** How long streams have stayed open after their start, in all. */
  streamMillis = 0
  private current = new Step(0, STEP)
  /** With no gaps, up to `current`. */
  private readonly past: Array<Step> = []
  private running = 0
  private tickEndsAt = 0
  private inTick = 0

  arrived(now: number): void {
    if (now >= this.tickEndsAt) {
      this.tickEndsAt = (Math.floor(now / TICK) + 1) * TICK
      this.inTick = 0
    }
    const step = this.stepAt(now)
    step.calls++
    step.squares += 2 * this.inTick++ + 1
  }

  started(now: number): void {
    const step = this.stepAt(now)
    step.pending++
    if (++this.running > step.inFlight) step.inFlight = this.running
  }

  /** A result belongs to the step in which its attempt started, since that is the dependency which it met. */
  answered(startedAt: number, outcome: number, millis: number): void {
    if (startedAt >= this.current.from) return this.current.add(outcome, millis, 1)
    const index = this.past.findLastIndex(({ from }) => from <= startedAt)
    this.past[index]?.add(outcome, millis, 1)
    this.changed(index)
  }

  ended(): void {
    this.running--
  }

  /** The steps so far, and when the first of them began. */
  read(now: number): { readonly origin: number; readonly steps: ReadonlyArray<Written> } {
    this.stepAt(now)
    const copies = [...this.past, this.current].map((step) => {
      const copy = Step.joining(step)
      if (copy.pending > 0) copy.add(CUT_OFF, Math.max(0, now - step.until), copy.pending)
      return copy
    })
    const origin = copies[0]!.from
    return { origin, steps: joinAlike(copies).map((step) => step.written(origin)) }
  }

  private stepAt(now: number): Step {
    return now < this.current.until ? this.current : this.begin(Math.floor(now / STEP) * STEP)
  }

  private begin(from: number): Step {
    const { current, past } = this
    past.push(current)
    if (from > current.until) past.push(new Step(current.until, from))
    while (past.length > 0 && past[0]!.from < from + STEP - LONGEST_RECORDING) past.shift()
    this.makeRoom()
    return (this.current = new Step(from, from + STEP))
  }

  /**
   * Joins the neighbours that are most alike, so quiet hours become long steps and an incident keeps its short ones. It
   * takes a join or two for each new step, since compacting the whole tape at once would stall the process.
   */
  private makeRoom(): void {
    const { past } = this
    let size = 0
    let closest = 1
    for (let index = 0; index < past.length; index++) {
      const step = past[index]!
      size += step.cells.size + CELLS_A_STEP
      if (index > 0 && (step.loss ??= past[index - 1]!.differenceFrom(step, 0)) < past[closest]!.loss!) closest = index
    }
    if (size <= MOST_CELLS) return
    past.splice(closest - 1, 2, Step.joining(past[closest - 1]!, past[closest]!))
    this.changed(closest - 1)
    this.makeRoom()
  }

  private changed(index: number): void {
    for (const step of this.past.slice(index, index + 2)) step.loss = undefined
  }
}
