import * as Effect from "effect/Effect"
import { subscribe } from "node:diagnostics_channel"
import type { Door } from "../../../internal/kit.ts"
import { Lane, type Ticket } from "./Lane.ts"
import { type Loop, nodeLoop } from "./Loop.ts"
import { Pace } from "./Pace.ts"
import type { Reading } from "./Usage.ts"

/** In each turn, requests are started for as long as the rest of the turn took, within these milliseconds. */
const SHORTEST_SLICE = 5
const LONGEST_SLICE = 50
/** New connections can keep requests from starting for as many turns as Node's listen queue holds, and this many milliseconds. */
const MOST_ACCEPTING_TURNS = 512
const LONGEST_ACCEPTING = 200

let shared: LoopDoor | undefined

/** The one door of this thread's event loop, which all its servers share. */
export const loopDoor = (): Door => {
  if (shared === undefined) subscribe("net.server.socket", (shared = new LoopDoor(nodeLoop)).accepted)
  return shared
}

/**
 * A Node server's real queue is in the kernel, where requests lie unread while handlers compute. This moves the queue
 * into the process, where it can be ranked and cut: it starts only a slice of work in each turn of the event loop, so
 * that the loop gets back to its sockets.
 */
export class LoopDoor implements Door {
  private readonly loop: Loop
  private readonly pace: Pace
  /** By rank, with gaps for those that never had to wait. */
  private readonly lanes: Array<Lane | undefined> = []
  private starts = 0
  private isTurnDue = false
  /** When the last slice ended, or the door woke. */
  private restingSince = 0
  private acceptedThisTurn = false
  private acceptedLastTurn = false
  private acceptingTurns = 0

  constructor(loop: Loop) {
    this.loop = loop
    this.pace = new Pace(this.read())
  }

  tryEnter(): boolean {
    const now = this.wake()
    const isAccepting = this.acceptedThisTurn || this.acceptedLastTurn
    if (isAccepting || now - this.restingSince >= SHORTEST_SLICE) return false
    if (this.firstLane() !== undefined || this.pace.delay(now) > 0) return false
    this.countStart()
    return true
  }

  wait(rank: number): Effect.Effect<boolean> {
    return Effect.callback((resume) => {
      const leave = this.enqueue(rank, (isAdmitted) => resume(Effect.succeed(isAdmitted)))
      return Effect.sync(leave)
    })
  }

  /** Returns a function that gives up the place. */
  enqueue(rank: number, answer: Ticket["answer"]): () => void {
    const lane = (this.lanes[rank] ??= new Lane())
    const ticket: Ticket = { arrivedAt: this.wake(), answer, previous: undefined, next: undefined }
    lane.add(ticket)
    return () => lane.remove(ticket)
  }

  /** Node accepts one connection in a turn. So after one, turns are kept short until there are no more. */
  readonly accepted = (): void => {
    this.acceptedThisTurn = true
    this.wake()
  }

  /** Sees to it that `endTurn` will run, and returns the time. */
  private wake(): number {
    const now = this.loop.now()
    if (this.isTurnDue) return now
    this.isTurnDue = true
    this.restingSince = now
    this.loop.afterReading(this.endTurn)
    return now
  }

  private readonly endTurn = (): void => {
    const reading = this.read()
    const rested = reading.now - this.restingSince
    this.acceptedLastTurn = this.acceptedThisTurn
    this.acceptedThisTurn = false
    this.pace.review(reading, this.firstLane() !== undefined)
    for (const lane of this.lanes) if (lane !== undefined) this.shed(lane, reading)
    const keepsAccepting =
      this.acceptedLastTurn && ++this.acceptingTurns <= MOST_ACCEPTING_TURNS && rested < LONGEST_ACCEPTING
    if (!keepsAccepting) this.startFor(Math.min(Math.max(rested, SHORTEST_SLICE), LONGEST_SLICE))
    if (this.acceptedLastTurn) return this.loop.afterReading(this.endTurn)
    if (this.firstLane() === undefined) return void (this.isTurnDue = false)
    // Spinning through empty turns would read as a busy loop.
    const delay = this.pace.delay(this.loop.now())
    if (delay > 0) this.loop.after(delay, this.endTurn)
    else this.loop.afterReading(this.endTurn)
  }

  private shed(lane: Lane, reading: Reading): void {
    lane.review(reading)
    let ticket: Ticket | undefined
    while ((ticket = lane.takeRefused(reading.now, this.pace.cost)) !== undefined) ticket.answer(false)
  }

  /** A request that is admitted runs at once, until it first has to wait for something. */
  private startFor(slice: number): void {
    let now = this.loop.now()
    const until = now + slice
    for (let lane = this.firstLane(); lane !== undefined; lane = this.firstLane()) {
      if (now >= until || this.pace.delay(now) > 0) break
      this.countStart()
      lane.takeNext().answer(true)
      now = this.loop.now()
    }
    this.restingSince = now
    this.acceptingTurns = 0
  }

  private countStart(): void {
    this.starts++
    this.pace.charge()
  }

  /** The most important lane in which a request waits. */
  private firstLane(): Lane | undefined {
    return this.lanes.findLast(hasWaiting)
  }

  private read(): Reading {
    return { now: this.loop.now(), idle: this.loop.idleTime(), starts: this.starts }
  }
}

const hasWaiting = (lane: Lane | undefined): boolean => lane?.isEmpty === false
