import type { Transferable } from "node:worker_threads"
import { WorkerFailed } from "../../WorkerFailed.ts"
import { freeDroppedBuffers } from "./garbage.ts"
import type { Connection } from "./isolation.ts"
import { ISOLATIONS, type WorkerConfig } from "./options.ts"
import { defectReply, type Dispatch, faultOf, type FromWorker, type Reply, type ToWorker } from "./protocol.ts"
import type { Workers } from "./Workers.ts"

export type WorkerState = "starting" | "idle" | "busy" | "stopping"

/** One call on a worker. It is told its result once: when the worker answers, or is really gone. */
export interface Job {
  /** `"notTaken"`: for something in its past, the worker never began the task, so another can. */
  done: (result: Reply | WorkerFailed | "notTaken") => void
  /** The worker is slow to begin the task, or has begun it at last. */
  readonly heldUp: (isHeldUp: boolean) => void
  /** The task has cost its worker, and another is starting. What this returns is called when that start is over. */
  readonly chargeForStart: () => () => void
}

/** Milliseconds between looks at whether a worker has begun its task, and until one that has not is given up. */
const PICK_UP_INTERVAL = 10
const LONGEST_PICK_UP = 500

/** One thread or process, from start to exit. Its timers are real ones, since a test clock cannot hurry a worker. */
export class Worker {
  state: WorkerState = "starting"
  job: Job | undefined = undefined
  /** Called once it has loaded, or is gone. */
  afterStart: (() => void) | undefined = undefined
  private readonly config: WorkerConfig
  private readonly owner: Workers
  private readonly connection: Connection
  private readonly idleTimer: NodeJS.Timeout
  private readonly pickUpTimer: NodeJS.Timeout
  /** Kills the worker unless it loads, answers or exits in time. */
  private killTimer: NodeJS.Timeout | undefined = undefined
  private sent = 0
  /** Which message the job was, and how many looks have found it not taken. A new worker is not watched. */
  private pickUp: { readonly message: number; misses: number } | undefined = undefined
  /** Sends the job, once the worker has answered a probe. */
  private afterProbe: (() => void) | undefined = undefined
  /** Set once earlier work has left a fault or too much memory behind. The worker ends with its job. */
  private spoilt: { readonly error: unknown } | undefined = undefined
  private ending: { readonly was: WorkerState; readonly failure: WorkerFailed } | undefined = undefined

  constructor(config: WorkerConfig, owner: Workers) {
    this.config = config
    this.owner = owner
    this.connection = ISOLATIONS[config.isolation].start(config, this)
    this.idleTimer = setTimeout(() => this.state === "idle" && owner.expired(this), config.keepAlive).unref()
    // As in `setKillTimer`, messages get one more turn.
    const look = (): unknown => this.state === "busy" && setImmediate(() => this.lookAtPickUp())
    this.pickUpTimer = setTimeout(look, PICK_UP_INTERVAL).unref()
    this.setKillTimer(config.startTimeout, () => this.kill(slowStart(config)))
  }

  /** Throws if the message cannot be cloned, and is then still idle. */
  run(job: Job, message: Dispatch, transfer: ReadonlyArray<Transferable> | undefined): void {
    const hasPast = this.sent > 0
    // Buffers that have been moved cannot go to another worker, so this one is first asked whether it is fit.
    if (hasPast && transfer?.length) {
      this.send("probe")
      this.afterProbe = () => this.send(message, transfer)
    } else this.send(message, transfer)
    this.pickUp = hasPast ? { message: this.sent, misses: 0 } : undefined
    this.pickUpTimer.refresh()
    this.state = "busy"
    this.job = job
    this.connection.keepAlive(true)
  }

  /** Interrupts the job's fiber, and kills the worker if that brings no answer within the grace period. */
  interrupt(): void {
    if (this.state !== "busy" || this.killTimer !== undefined) return
    if (this.afterProbe === undefined) this.send("interrupt")
    else this.afterProbe = () => this.free(["interrupted"])
    this.setKillTimer(this.config.grace, () => this.kill(closed(this.config)))
  }

  /** Ends the worker as gently as its state allows. One that is busy comes back through `freed` if it answers. */
  retire(): void {
    if (this.state === "starting") return this.kill(closed(this.config))
    if (this.state !== "idle") return this.interrupt()
    this.stopping(closed(this.config))
    this.send("close")
    // The other half is for its successor to start in, since a call may be waiting for that.
    this.setKillTimer(this.config.startTimeout / 2, () => this.connection.kill())
  }

  receive(message: FromWorker): void {
    if (this.state === "stopping") return
    if (message === "ready") this.ready()
    else if (message === "full") {
      this.spoil("the memory that earlier work has kept, which has reached memoryLimitMb")
      if (this.state === "busy") this.free("notTaken")
    } else if (message[0] === "crashed") this.kill(this.failure("crash", faultOf(message)))
    else if (message[0] === "strayFault") this.spoil("a fault that earlier work left behind", faultOf(message))
    else this.free(message)
  }

  /** Called once, after the last message. */
  exited(reason: WorkerFailed["reason"], cause: unknown): void {
    if (this.state !== "stopping") {
      // After a stray fault, a worker exits if its job is left with nothing to wait for.
      this.stopping(
        this.spoilt && reason === "exit" ? this.failure("crash", this.spoilt.error) : this.failure(reason, cause)
      )
    }
    const { failure, was } = this.ending!
    const { isWaitingForPickUp, job } = this
    this.job = undefined
    this.clearKillTimer()
    clearTimeout(this.idleTimer)
    this.endStart()
    const wasTaken = !isWaitingForPickUp && this.afterProbe === undefined
    this.owner.gone(this, was, failure, wasTaken ? job : undefined)
    job?.done(wasTaken ? failure : "notTaken")
  }

  private send(message: ToWorker, transfer?: ReadonlyArray<Transferable>): void {
    this.connection.send(message, transfer)
    this.sent++
  }

  private get isWaitingForPickUp(): boolean {
    // A thread's count wraps round at 32 bits.
    return (
      this.job !== undefined && this.pickUp !== undefined && ((this.pickUp.message - this.connection.taken()) | 0) > 0
    )
  }

  private lookAtPickUp(): void {
    const { isWaitingForPickUp, job, pickUp } = this
    if (this.state !== "busy" || pickUp === undefined) return
    job!.heldUp(isWaitingForPickUp)
    if (!isWaitingForPickUp) return
    if (++pickUp.misses < LONGEST_PICK_UP / PICK_UP_INTERVAL) return void this.pickUpTimer.refresh()
    this.kill(this.failure("crash", new Error("blocked by what earlier work left running")))
    this.owner.spoilt("a loop or a blocking call that earlier work left running")
  }

  private ready(): void {
    const { afterProbe } = this
    this.endStart()
    if (afterProbe === undefined) return this.free(undefined)
    this.afterProbe = undefined
    try {
      afterProbe()
    } catch (defect) {
      this.free(defectReply(defect))
    }
  }

  private endStart(): void {
    this.afterStart?.()
    this.afterStart = undefined
  }

  /** A worker that has just loaded has no reply. */
  private free(reply: Reply | "notTaken" | undefined): void {
    const { job } = this
    this.clearKillTimer()
    this.state = "idle"
    this.job = undefined
    this.idleTimer.refresh()
    if (this.spoilt === undefined) this.owner.freed(this, reply === undefined)
    else this.retire()
    if (reply !== undefined) job?.done(reply)
    if (this.state === "idle") this.connection.keepAlive(false)
    freeDroppedBuffers("pool")
  }

  private spoil(what: string, error?: unknown): void {
    if (this.spoilt !== undefined) return
    this.spoilt = { error }
    if (this.state === "idle") this.retire()
    this.owner.spoilt(what, error)
  }

  private setKillTimer(millis: number, onExpiry: () => void): void {
    // After a stall of our own, a timer fires ahead of a message that came in time. So messages get one more turn.
    const timer = setTimeout(() => setImmediate(() => this.killTimer === timer && onExpiry()), millis)
    this.killTimer = timer
  }

  private clearKillTimer(): void {
    clearTimeout(this.killTimer)
    this.killTimer = undefined
  }

  private kill(failure: WorkerFailed): void {
    this.stopping(failure)
    this.connection.kill()
  }

  private stopping(failure: WorkerFailed): void {
    this.clearKillTimer()
    this.ending = { was: this.state, failure }
    this.state = "stopping"
    this.connection.keepAlive(true)
  }

  private failure(reason: WorkerFailed["reason"], cause: unknown): WorkerFailed {
    return new WorkerFailed({ policy: this.config.name, reason: this.state === "starting" ? "load" : reason, cause })
  }
}

export const closed = ({ name }: WorkerConfig): WorkerFailed => new WorkerFailed({ policy: name, reason: "closed" })

export const slowStart = ({ name, startTimeout }: WorkerConfig): WorkerFailed =>
  new WorkerFailed({ policy: name, reason: "load", cause: new Error(`not ready after ${startTimeout} ms`) })
