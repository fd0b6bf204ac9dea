import * as Effect from "effect/Effect"
import { subscribe } from "node:diagnostics_channel"
import type { Door } from "../../../internal/kit.ts"
import type { Tenant } from "../../../Tenant.ts"
import { type Flow, Lane, type Ticket } from "./Lane.ts"
import { type Loop, nodeLoop } from "./Loop.ts"
import { Pace } from "./Pace.ts"
import { Pause } from "./Pause.ts"

/** In each turn, requests are started for half as long as the rest of the turn took, within these milliseconds. */
const SHORTEST_SLICE = 3
const LONGEST_SLICE = 50
/** New connections put off the next slice, but only for as many of them, or requests, as Node's listen queue holds, and this many ms. */
const MOST_BETWEEN_SLICES = 512
const LONGEST_BETWEEN_SLICES = 200
/** Linux lets a listen queue be this long. So many connections, accepted without a break, may all have come at one moment. */
const LARGEST_CROWD = 4096
/** A paced slice may start nothing, so the size of earlier ones is remembered, by this share less each time. */
const FADING = 0.8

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
  private readonly pause: Pause
  /** By rank, with gaps for those that never had to wait. */
  private readonly lanes: Array<Lane | undefined> = []
  /** How many requests a slice has lately started, at most. */
  private usualStarts = 0
  private isTurnDue = false
  /** When the last slice ended, or the door woke. */
  private restingSince = 0
  /** Set from when a request has to wait until a slice has left none waiting. */
  private hasBacklog = false
  private acceptedThisTurn = false
  private acceptedLastTurn = false
  /** Connections accepted since a slice last found the listen queue empty. */
  private crowd = 0
  /** Since the last slice. */
  private accepts = 0
  private arrivals = 0

  constructor(loop: Loop) {
    this.loop = loop
    this.pace = new Pace(loop)
    this.pause = new Pause(loop)
  }

  tryEnter(): boolean {
    const now = this.wake()
    if (this.hasBacklog || this.acceptedThisTurn || this.acceptedLastTurn) return false
    if (now - this.restingSince >= SHORTEST_SLICE || this.pace.delay(now) > 0) return false
    this.pace.charge()
    return true
  }

  wait(rank: number, tenant: Tenant): Effect.Effect<boolean> {
    return Effect.callback((resume) => {
      const leave = this.enqueue(rank, tenant, (isAdmitted) => resume(Effect.succeed(isAdmitted)))
      return Effect.sync(leave)
    })
  }

  /** Returns a function that gives up the place. */
  enqueue(rank: number, tenant: Tenant, answer: Ticket["answer"]): () => void {
    const lane = (this.lanes[rank] ??= new Lane())
    const ticket: Ticket = { arrivedAt: this.wake(), answer, account: undefined, previous: undefined, next: undefined }
    this.hasBacklog = true
    this.arrivals++
    lane.add(ticket, tenant, this.usualStarts, this.pause.length)?.answer(false)
    return () => lane.remove(ticket)
  }

  /** Node accepts one connection in a turn. So after one, turns are kept short until there are no more. */
  readonly accepted = (): void => {
    this.acceptedThisTurn = true
    this.accepts++
    this.crowd++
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
    const now = this.loop.now()
    const rested = now - this.restingSince
    this.acceptedLastTurn = this.acceptedThisTurn
    this.acceptedThisTurn = false
    this.pause.review(now)
    this.pace.review(now, this.hasBacklog)
    const maySliceWait = Math.max(this.accepts, this.arrivals) < MOST_BETWEEN_SLICES && rested < LONGEST_BETWEEN_SLICES
    if (this.acceptedLastTurn && maySliceWait) return this.loop.afterReading(this.endTurn)
    this.review(now)
    this.startNext(now, now + Math.min(Math.max(rested / 2, SHORTEST_SLICE), LONGEST_SLICE))
  }

  private review(now: number): void {
    const started = this.lanes.reduce((sum, lane) => sum + (lane?.flow.started ?? 0), 0)
    this.usualStarts = Math.max(started, this.usualStarts * FADING)
    // A crowd that takes several slices to accept only seems to arrive steadily.
    const isCrowd = this.crowd >= MOST_BETWEEN_SLICES && this.crowd <= LARGEST_CROWD && this.accepts > this.arrivals / 2
    if (!this.acceptedLastTurn) this.crowd = 0
    const ahead: Flow = { arrived: 0, started: 0 }
    for (const lane of this.lanes.toReversed()) {
      if (lane === undefined) continue
      ahead.arrived += lane.flow.arrived
      ahead.started += lane.flow.started
      lane.flow.arrived = lane.flow.started = 0
      if (!isCrowd) lane.review(ahead, this.usualStarts, now)
    }
  }

  /** A request runs until it has to wait for something outside the process. Its tenant is charged for that time. */
  private startNext(now: number, until: number): void {
    const lane = this.lanes.findLast(hasWaiting)
    if (lane === undefined || now >= until || this.pace.delay(now) > 0) return this.endSlice(now)
    const ticket = lane.takeNext()
    this.pace.charge()
    ticket.answer(true)
    this.loop.afterPromises(() => {
      const then = this.loop.now()
      ticket.account!.take(then - now, then)
      this.startNext(then, until)
    })
  }

  private endSlice(now: number): void {
    this.restingSince = now
    this.accepts = this.arrivals = 0
    this.hasBacklog = this.lanes.some(hasWaiting)
    for (const lane of this.lanes) lane?.relax()
    this.shed(now)
    if (!this.hasBacklog && !this.acceptedLastTurn) return void (this.isTurnDue = false)
    // Spinning through empty turns would read as a busy loop.
    const delay = this.acceptedLastTurn ? 0 : this.pace.delay(now)
    if (delay > 0) this.loop.after(delay, this.endTurn)
    else this.loop.afterReading(this.endTurn)
  }

  private shed(now: number): void {
    const asOf = now - this.pause.length
    for (const lane of this.lanes) {
      for (let ticket = lane?.takeRefused(asOf); ticket; ticket = lane!.takeRefused(asOf)) ticket.answer(false)
    }
  }
}

const hasWaiting = (lane: Lane | undefined): boolean => lane?.isEmpty === false
