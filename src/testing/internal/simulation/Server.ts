import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { type Alarm, type Linked, List } from "../../../internal/kit.ts"
import { DependencyError } from "../../Scenario.ts"
import type { Journal } from "../report/Journal.ts"
import { type Distribution, withTail } from "../latency.ts"
import { seeded, type Uniform } from "../random.ts"
import { Series } from "../report/Series.ts"
import type { Behaviour, PhaseConfig } from "./options.ts"
import { given, piecesOf } from "./phases.ts"
import type { VirtualTime } from "./VirtualTime.ts"
import { WorkClock } from "./WorkClock.ts"
import type { Kind, Send, World } from "./World.ts"

type Answer = Effect.Effect<void, unknown>

/** Starts the calls to other services that a request needs. */
type Calls = () => Fiber.Fiber<void, unknown>

interface Request extends Linked<Request> {
  readonly kind: Kind
  /** Unset once the caller has gone. */
  reply: ((answer: Answer) => void) | undefined
  place: List<Request> | undefined
  alarm: Alarm | undefined
  readonly startCalls: Calls | undefined
  calls?: Fiber.Fiber<void, unknown>
}

/** So that a request that comes exactly on time finds its token. */
const ROUNDING = 1e-9

/** The simulated dependency, or one replica of it. */
export class Server {
  /** What it does with a request. A graph puts its ingress and its calls here, and a recording its answers. */
  take: Send = (kind) => this.handle(kind)
  private readonly time: VirtualTime
  private readonly journal: Journal
  private readonly random: Uniform
  /** Only a replica has a count of its own. */
  private readonly sent: Series | undefined
  private readonly queued = new List<Request>()
  private readonly running = new List<Request>()
  /** Due while the server was hung, and still holding their workers. */
  private readonly stalled = new List<Request>()
  /** Picked by `hangPercent`. They hold no worker. */
  private readonly hanging = new List<Request>()
  /** Waiting for other services, and still holding their workers. */
  private readonly calling = new List<Request>()
  private readonly work: WorkClock
  private readonly upcoming: Array<{ readonly from: number; readonly script: Behaviour }>
  /** The quota's token bucket, which starts full. */
  private tokens = { count: Infinity, at: 0 }
  /** The requests that it has in any of its lists. */
  private held = 0
  private script!: Behaviour
  private serviceTime!: Distribution
  private failure!: Answer
  private queueFull!: Answer
  private overQuota!: Answer

  constructor(world: World, usual: Behaviour, phases: ReadonlyArray<PhaseConfig>, replica?: string) {
    const { journal, scenario, time } = world
    this.time = time
    this.journal = journal
    this.random = seeded(scenario.seed, replica === undefined ? "dependency" : `replica ${replica}`)
    if (replica !== undefined) journal.replicas.set(replica, (this.sent = new Series()))
    this.work = new WorkClock(time)
    const pieces = piecesOf(phases.map(given), scenario.duration)
    this.upcoming = pieces.map(({ active, from }) => ({ from, script: Object.assign({}, usual, ...active) })).reverse()
    for (const { from } of pieces) time.at(from, () => this.catchUp())
  }

  readonly request: Send = (kind) =>
    Effect.suspend(() => {
      this.journal.sent.add(this.time.now, 1)
      this.sent?.add(this.time.now, 1)
      return this.take(kind)
    })

  /** For a request that has been counted already. Its calls come after the server's own work. */
  handle(kind: Kind, startCalls?: Calls, abandoned?: "drop"): Answer {
    return Effect.callback((reply) => {
      this.catchUp()
      const { hangPercent = 0, state } = this.script
      if (state === "down") return reply(this.failure)
      const request: Request = {
        kind,
        reply,
        startCalls,
        place: undefined,
        alarm: undefined,
        previous: undefined,
        next: undefined
      }
      if (hangPercent > 0 && this.random() * 100 < hangPercent) this.move(request, this.hanging)
      else this.admit(request)
      return Effect.sync(() => this.abandon(request, abandoned))
    })
  }

  /** A request that arrives just as a phase starts is in that phase, whichever alarm rings first. */
  private catchUp(): void {
    const { time, upcoming } = this
    while (upcoming.length > 0 && upcoming.at(-1)!.from <= time.now) this.change(upcoming.pop()!.script)
  }

  private change(script: Behaviour): void {
    const { errorStatus = 500, latency, refusalStatus = 503, slow, state = "up" } = script
    const retryAfter = script.retryAfter === undefined ? undefined : Duration.millis(script.retryAfter)
    this.script = script
    this.serviceTime = slow === undefined ? latency : withTail(latency, slow.latency, slow.percent / 100)
    this.failure = this.failing({ status: errorStatus })
    this.queueFull = this.failing({ status: refusalStatus, retryAfter })
    this.overQuota = this.failing({ status: 429, retryAfter })
    this.journal.setCapacity(this, state === "up" ? capacityOf(script, this.serviceTime) : 0)
    if (state === "down") {
      for (const list of [this.queued, this.running, this.stalled, this.hanging, this.calling]) {
        while (list.first) this.answer(list.first, this.failure)
      }
    }
    if (state === "up") while (this.stalled.first) this.finish(this.stalled.first)
    this.setSpeed()
    this.startWork()
    if (!script.hangPercent) while (this.hanging.first) this.admit(this.hanging.first)
  }

  private failing(fields: Pick<DependencyError, "status" | "retryAfter">): Answer {
    return Effect.fail(this.script.error ?? new DependencyError(fields))
  }

  private admit(request: Request): void {
    const { maxQueue = Infinity } = this.script
    if (!this.hasFreeWorker() && this.queued.size >= maxQueue) return this.refuse(request, this.queueFull)
    if (!this.takeToken()) return this.refuse(request, this.overQuota)
    this.move(request, this.queued)
    this.startWork()
  }

  private takeToken(): boolean {
    if (this.script.quota === undefined) return true
    const { limit, per, burst = limit } = this.script.quota
    const { now } = this.time
    const count = Math.min(burst, this.tokens.count + ((now - this.tokens.at) * limit) / per)
    const isAllowed = count >= 1 - ROUNDING
    if (isAllowed) this.tokens = { count: count - 1, at: now }
    return isAllowed
  }

  private refuse(request: Request, answer: Answer): void {
    const { refusalCost = 0, workers = Infinity } = this.script
    this.journal.refused.add(this.time.now, 1)
    this.work.setBack(refusalCost / workers)
    this.answer(request, answer)
  }

  private setSpeed(): void {
    const { contention } = this.script
    this.work.setSpeed(contention ? Math.min(1, contention.above / this.running.size) ** contention.power : 1)
  }

  private hasFreeWorker(): boolean {
    return this.running.size + this.stalled.size + this.calling.size < (this.script.workers ?? Infinity)
  }

  private startWork(): void {
    while (this.queued.first !== undefined && this.hasFreeWorker()) {
      const request = this.queued.first
      this.move(request, this.running)
      const { latency, luck } = request.kind
      const millis = latency?.draw(luck!) ?? this.serviceTime.draw(this.random)
      request.alarm = this.work.after(millis, () => this.finish(request))
    }
  }

  private finish(request: Request): void {
    const { journal, script, time } = this
    if (script.state === "hung") return this.move(request, this.stalled)
    if (request.startCalls && !request.calls) return this.callOthers(request, request.startCalls)
    const { errorPercent = 0, errorStatus = 500, luck } = request.kind
    let failure = this.random() * 100 < (script.errorPercent ?? 0) ? this.failure : undefined
    if (errorPercent > 0 && luck!() * 100 < errorPercent) failure ??= this.failing({ status: errorStatus })
    const called = request.calls?.pollUnsafe()
    if (called?._tag === "Failure") failure = called
    if (request.reply === undefined) journal.wasted.add(time.now, 1)
    else if (failure === undefined) journal.useful.add(time.now, 1)
    this.answer(request, failure ?? Effect.void)
  }

  private callOthers(request: Request, start: Calls): void {
    this.move(request, this.calling)
    request.calls = start()
    request.calls.addObserver(() => {
      if (request.place === this.calling) this.finish(request)
    })
  }

  /** The queue moves up before the caller hears, so that a retry cannot pass it. */
  private answer(request: Request, answer: Answer): void {
    this.move(request, undefined)
    request.calls?.interruptUnsafe()
    if (this.script.state !== "down") this.startWork()
    request.reply?.(answer)
  }

  private abandon(request: Request, abandoned = this.script.abandoned): void {
    request.reply = undefined
    if (abandoned === "drop" || request.place === this.hanging) this.answer(request, this.failure)
  }

  private move(request: Request, to: List<Request> | undefined): void {
    if (request.alarm !== undefined) this.work.cancel(request.alarm)
    request.alarm = undefined
    request.place?.remove(request)
    to?.push(request)
    request.place = to
    this.setSpeed()
    const { calling, hanging, queued, running, stalled } = this
    const held = queued.size + running.size + stalled.size + hanging.size + calling.size
    this.journal.atDependency.add(this.time.now, held - this.held)
    this.held = held
  }
}

/** Requests a millisecond, at the best concurrency. */
const capacityOf = ({ calls, contention, quota, workers = Infinity }: Behaviour, { mean }: Distribution): number => {
  // It is not known, since it depends on how long the other services keep each worker.
  if (calls.length > 0) return Infinity
  const atFullSpeed = Math.min(workers, contention?.above ?? Infinity)
  const gainFromMore = contention && contention.power < 1 ? (workers / atFullSpeed) ** (1 - contention.power) : 1
  return Math.min((atFullSpeed * gainFromMore) / mean, quota ? quota.limit / quota.per : Infinity)
}
