/**
 * A bulkhead whose slots are worker processes or threads. Interrupting a fiber cannot stop an endless loop or a
 * regular expression that backtracks; killing its worker can, and meanwhile the rest of the service goes on.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Transferable } from "node:worker_threads"
import { declareService } from "../internal/kit.ts"
import type { Exactly, Options as PolicyOptions, Section, SectionsOf as PolicySectionsOf } from "../Options.ts"
import type { CallArgument, CallOptions, Declared, Errors, Methods, Policy, WithoutCall } from "../Policy.ts"
import type { Snapshot } from "../Snapshot.ts"
import { policyOptionsOf, sizeProblems } from "./internal/workers/options.ts"
import { buildPool, type Run as UntypedRun } from "./internal/workers/pool.ts"
import type { WorkerFailed } from "./WorkerFailed.ts"
import type { Failure, Input, Module, Needs, Output, Task, Tasks } from "./WorkerTask.ts"

/** A pool's tasks and workers, and any of a policy's sections but `bulkhead`, which the workers are. */
export interface Options extends Omit<PolicyOptions, "bulkhead"> {
  /** The schemas of each task, by name: the same ones that the worker module has. */
  readonly tasks: Tasks
  /** The file whose default export is a `WorkerTask.Module`. */
  readonly module: URL
  /**
   * What a worker is. A process contains whatever its task does. A thread is quicker for tiny tasks and can move or
   * share buffers, but a native crash or one huge allocation in it ends the whole service. Default: `"process"`.
   */
  readonly isolation?: "process" | "thread" | undefined
  /** Workers that start with the pool and are kept when idle. Default: 0. */
  readonly minThreads?: number | undefined
  /** How many tasks run at once, up to 1024. Default: one less than the number of cores, and at least 1 and `minThreads`. */
  readonly maxThreads?: number | undefined
  /** Default: twice `maxThreads`. */
  readonly maxQueue?: number | undefined
  /** How long a call may stay in the queue. It starts again if workers were starting meanwhile. Default: 1 s. */
  readonly maxWait?: Duration.Input | undefined
  /** How long an idle worker above `minThreads` is kept. Default: 1 minute. */
  readonly keepAlive?: Duration.Input | undefined
  /**
   * A worker that keeps this much is replaced between tasks. A task in a process may take this much, buffers included,
   * on top of what earlier ones left. A thread's heap may reach twice this. At least 16. Default: 512.
   */
  readonly memoryLimitMb?: number | undefined
  /** How long an interrupted task has to end before its worker is killed. Default: 40 ms. */
  readonly grace?: Duration.Input | undefined
  /** How long a worker has to load the module and build its layer, and twice what it has to release it. Default: 10 s. */
  readonly startTimeout?: Duration.Input | undefined
}

/** What a pool adds to a policy's snapshot. */
export interface PoolState {
  readonly threads: ThreadCounts
  /** Why the last worker could not load, while no other has loaded or none may be started. */
  readonly loadFailure?: string
}

/** How many workers are in each state. A `stopping` one has been told to end, or has crashed, and is not gone yet. */
export interface ThreadCounts {
  readonly starting: number
  readonly idle: number
  readonly busy: number
  readonly stopping: number
}

/** The sections of a pool with these options. */
export type SectionsOf<O> = PolicySectionsOf<O> | "bulkhead"

/** What a call to a task can say about itself, beside a policy's call options. */
export interface TaskCallOptions<T extends Task> extends Pick<
  CallOptions<Output<T>, Failure<T> | WorkerFailed>,
  "classify" | "expected"
> {
  /** Buffers in the input to move to a thread. A process gets a copy. Such a call is never retried or hedged. */
  readonly transfer?: ReadonlyArray<Transferable> | undefined
}

/** Runs one task under the pool's policy. Input that does not fit its schema is a defect. */
export interface Run<T extends Tasks, S extends Section, R = never> {
  <Name extends keyof T & string>(
    this: WithoutCall<S>,
    task: Name,
    input: Input<T[Name]>
  ): Effect.Effect<Output<T[Name]>, Failure<T[Name]> | WorkerFailed | Errors<S>, Needs<T[Name]> | R>
  <Name extends keyof T & string>(
    task: Name,
    input: Input<T[Name]>,
    ...call: CallArgument<S, TaskCallOptions<T[Name]>>
  ): Effect.Effect<Output<T[Name]>, Failure<T[Name]> | WorkerFailed | Errors<S>, Needs<T[Name]> | R>
}

/** A pool for tasks `T`. To `reconfigure` and to settings, `maxThreads` is `bulkhead.maxConcurrent`. */
export interface WorkerBulkhead<T extends Tasks, S extends Section> extends Omit<Policy<S>, keyof Methods<S>> {
  readonly run: Run<T, S>
  readonly snapshot: Effect.Effect<Snapshot<S> & PoolState>
}

/** A pool as a service. */
export interface ServiceClass<Self, Name extends string, T extends Tasks, S extends Section> extends Declared<
  Self,
  Name,
  WorkerBulkhead<T, S>
> {
  readonly run: Run<T, S, Self>
  /** For tests: the same policy and schemas, with the module's handlers run on the caller's fiber and clock. */
  readonly layerInProcess: <R = never>(module: Module<T, R>) => Layer.Layer<Self>
}

/** Builds a pool whose workers end with the scope. Bad options are a defect, an `InvalidOptions`. */
export const make = <const O extends Options>(
  name: string,
  options: Exactly<O, Options>
): Effect.Effect<WorkerBulkhead<O["tasks"], SectionsOf<O>>, never, Scope.Scope> =>
  Effect.suspend(() => buildPool(name, { options, policy: policyOptionsOf(options) }))

/**
 * Declares a pool as a service, so that settings can resize it and tests can swap its layer.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { WorkerBulkhead } from "effect-resilience/node"
 *
 * class Text extends WorkerBulkhead.Service<Text>()("text", {
 *   tasks: { words: { input: Schema.String, output: Schema.Int } },
 *   module: new URL("./worker.js", import.meta.url),
 *   timeout: "1 second"
 * }) {}
 *
 * const count = Effect.provide(Text.run("words", "one two three"), Text.layer)
 * ```
 */
export const Service =
  <Self>() =>
  <const Name extends string, const O extends Options>(
    name: Name,
    options: Exactly<O, Options>
  ): ServiceClass<Self, Name, O["tasks"], SectionsOf<O>> => {
    type Shape = WorkerBulkhead<O["tasks"], SectionsOf<O>>
    const inCode = policyOptionsOf(options)
    const service = declareService<Self, Name, Shape>(
      "WorkerBulkhead",
      name,
      inCode,
      (policy, serviceKey) => buildPool(name, { options, policy, serviceKey }),
      sizeProblems
    )
    const run = ((...call: Parameters<UntypedRun>) => service.use((pool) => (pool.run as UntypedRun)(...call))) as Run<
      O["tasks"],
      SectionsOf<O>,
      Self
    >
    const layerInProcess = <R>(module: Module<O["tasks"], R>): Layer.Layer<Self> => {
      const standIn = module as Module<Tasks>
      return Layer.effect(service, buildPool(name, { options, policy: inCode, standIn, serviceKey: service.key }))
    }
    return Object.assign(service, { run, layerInProcess, "~queuesByDefault": true })
  }
