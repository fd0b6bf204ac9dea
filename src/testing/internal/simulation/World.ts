import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import * as Random from "effect/Random"
import * as References from "effect/References"
import * as Scheduler from "effect/Scheduler"
import { stream, type Uniform } from "../random.ts"
import { Journal } from "../report/Journal.ts"
import type { Service } from "./graph/graph.ts"
import type { KindConfig, ScenarioConfig } from "./options.ts"
import { given } from "./phases.ts"
import { Server } from "./Server.ts"
import { VirtualTime } from "./VirtualTime.ts"

export type Call = Effect.Effect<void, unknown>

/** A kind of call, as policies and servers see it. */
export interface Kind extends Omit<KindConfig, "batch" | "from" | "until"> {
  /** For its own `latency` and `errorPercent`, so that each policy meets the same luck there. */
  readonly luck?: Uniform
}

/** Gives a request of one kind to one server, or a call to one instance's policies. */
export type Send = (kind: Kind) => Call

/** A service and its journal. Nothing happens in it until its `time` is stepped, which the services of a graph share. */
export class World {
  readonly time: VirtualTime
  readonly journal = new Journal(() => this.time.now)
  readonly scenario: ScenarioConfig
  readonly service: Service
  /** The dependency, or each of its replicas. */
  readonly servers: ReadonlyArray<Server>
  readonly fork: ReturnType<typeof Effect.runForkWith<never>>
  /** The first defect of any call. */
  defect: Exit.Exit<never> | undefined = undefined
  private hasTrafficEnded = false

  /** Traffic, dependency and policy each have their own random numbers, so one policy's traffic is another's. */
  constructor(scenario: ScenarioConfig, service: Service, time = new VirtualTime()) {
    const { duration, seed } = scenario
    const { phases, replicas } = service
    this.time = time
    this.scenario = scenario
    this.service = service
    this.servers = replicas
      ? replicas.map((own) => new Server(this, { ...service, ...given(own) }, [...phases, ...own.phases], own.name))
      : [new Server(this, service, phases)]
    this.fork = Effect.runForkWith(contextOf(time, stream(seed, "policy")))
    time.at(duration, () => (this.hasTrafficEnded = true))
  }

  get isOver(): boolean {
    return this.hasTrafficEnded && this.journal.callers.value === 0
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
