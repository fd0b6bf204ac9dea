import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import * as Random from "effect/Random"
import * as References from "effect/References"
import * as Scheduler from "effect/Scheduler"
import { seeded, stream, type Uniform } from "../random.ts"
import { Journal } from "../report/Journal.ts"
import { Series } from "../report/Series.ts"
import type { KindConfig } from "./options.ts"
import type { ReplicaScript, Script } from "./script.ts"
import { Server } from "./Server.ts"
import { VirtualTime } from "./VirtualTime.ts"

export type Call = Effect.Effect<void, unknown>

/** Gives a request of one kind to one server. */
export type Send = (kind: KindConfig) => Call

/** A dependency and its journal. Nothing happens in it until its `time` is stepped, which the services of a graph share. */
export class World {
  readonly time: VirtualTime
  readonly journal = new Journal(() => this.time.now)
  /** The dependency, or its first replica. */
  readonly server: Server
  /** A request to each replica, by name. */
  readonly replicas = new Map<string, Send>()
  /** The dependency, or each of its replicas. */
  readonly servers: Array<Server> = []
  /** How a server takes a request, if it calls other services or has an ingress. */
  readonly handlers = new Map<Server, Send>()
  readonly fork: ReturnType<typeof Effect.runForkWith<never>>
  /** The first defect of any call. */
  defect: Exit.Exit<never> | undefined = undefined
  private readonly script: Script
  private readonly luckOf: ReadonlyMap<string, Uniform>
  private hasTrafficEnded = false

  /** Traffic, dependency and policy each have their own random numbers, so one policy's traffic is another's. */
  constructor(script: Script, time = new VirtualTime()) {
    this.time = time
    this.script = script
    this.luckOf = new Map(script.kinds.map(({ name }) => [name, Effect.runSync(seeded(script.seed, `luck ${name}`))]))
    const [first] = script.replicas.map((replica) => this.addReplica(replica))
    this.server =
      first ??
      new Server(
        script.segments,
        this.time,
        this.journal,
        Effect.runSync(seeded(script.seed, "dependency")),
        this.luckOf
      )
    if (first === undefined) this.servers.push(this.server)
    this.fork = Effect.runForkWith(contextOf(this.time, Effect.runSync(stream(script.seed, "policy"))))
    this.time.at(script.duration, () => (this.hasTrafficEnded = true))
  }

  get isOver(): boolean {
    return this.hasTrafficEnded && this.journal.callers.value === 0
  }

  sendTo(server: Server): Send {
    return (kind) => this.handlers.get(server)?.(kind) ?? server.request(kind)
  }

  private addReplica({ name, segments }: ReplicaScript): Server {
    const { journal, script, time } = this
    const server = new Server(
      segments,
      time,
      journal,
      Effect.runSync(seeded(script.seed, `replica ${name}`)),
      this.luckOf
    )
    this.servers.push(server)
    const send = this.sendTo(server)
    const sent = new Series()
    journal.replicas.set(name, sent)
    this.replicas.set(name, (kind) => Effect.suspend(() => (sent.add(time.now, 1), send(kind))))
    return server
  }
}

/** Nothing of the caller's is in it, so a run adds no metrics, spans or log lines to theirs. */
const contextOf = (time: VirtualTime, random: Random.Random): Context.Context<never> =>
  Context.make(Clock.Clock, time).pipe(
    Context.add(Scheduler.Scheduler, time),
    Context.add(Random.Random, random),
    Context.add(Metric.MetricRegistry, new Map()),
    Context.add(References.MinimumLogLevel, "None")
  )
