/** Puts a policy's core in front of whatever runs the tasks. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Transferable } from "node:worker_threads"
import {
  allGates,
  applyOverrides,
  BulkheadGate,
  controlsOf,
  type Core,
  CurrentRank,
  SECTION_KINDS,
  makeCore,
  runnerOf,
  tenantIn
} from "../../../internal/kit.ts"
import type { Options as PolicyOptions, Section } from "../../../Options.ts"
import type { CallOptions } from "../../../Policy.ts"
import type { Options, WorkerBulkhead } from "../../WorkerBulkhead.ts"
import type { Module, Tasks } from "../../WorkerTask.ts"
import { Delay } from "./Delay.ts"
import { endlessQueue, forgivingStarts, workerGate } from "./gate.ts"
import { inProcess } from "./inProcess.ts"
import { checkSize, configureWorkers, withPoolDefaults } from "./options.ts"
import { type Converters, convertersOf, type Request } from "./protocol.ts"
import { Workers } from "./Workers.ts"

export type Transfer = ReadonlyArray<Transferable> | undefined

/** Runs an admitted call: on a worker, or on the caller's own fiber. */
export type Execute = (
  task: Converters,
  request: Request,
  transfer: Transfer,
  delay: Delay
) => Effect.Effect<unknown, unknown>

export type Run = (
  task: string,
  input: unknown,
  call?: CallOptions & { readonly transfer?: Transfer }
) => Effect.Effect<unknown, unknown>

interface Recipe {
  readonly options: Options
  /** What `policyOptionsOf` made of `options`, with any settings laid over it. */
  readonly policy: PolicyOptions
  /** Its handlers run on the caller's fiber, and no worker starts. */
  readonly standIn?: Module<Tasks>
  readonly serviceKey?: string
}

export const buildPool = <T extends Tasks, S extends Section>(
  name: string,
  { options, policy, serviceKey, standIn }: Recipe
): Effect.Effect<WorkerBulkhead<T, S>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const workerConfig = configureWorkers(name, options)
    const size = (): number => core.config.bulkhead!.maxConcurrent
    const workers = new Workers(workerConfig, size, yield* Effect.context<never>())
    const lastGate = standIn === undefined ? workerGate(workers) : undefined
    const core: Core = yield* makeCore(name, policy, {
      kinds: SECTION_KINDS,
      serviceKey,
      adjust: (config) => withPoolDefaults(config, workerConfig),
      lastGate,
      troubles: () => {
        const message = workers.state().loadFailure
        return message === undefined ? [] : [{ reason: "workerLoadFailed", severity: "critical", message }]
      },
      essentials: (core) => ({ gate: allGates(lastGate ? [endlessQueue(core), lastGate] : [endlessQueue(core)]) })
    })
    if (standIn === undefined) {
      yield* Effect.addFinalizer(() => workers.close)
      const slots = core.gate(BulkheadGate)!
      slots.waitsAgain = forgivingStarts(workerConfig.startTimeout, workers)
      workers.charge = (caller) => slots.charge(tenantIn(caller), Context.get(caller, CurrentRank))
      workers.resize()
      core.reporter.listen((decision) => decision._tag === "Reconfigured" && workers.resize())
    }
    const execute = standIn === undefined ? workers.execute : yield* inProcess(standIn, workerConfig)

    const controls = controlsOf<S>(core)
    const { reconfigure } = controls
    return Object.assign(controls, {
      reconfigure: (overrides: Parameters<typeof reconfigure>[0]) =>
        Effect.suspend(() => applyOverrides(name, core.config.options, overrides)).pipe(
          Effect.flatMap((resized) => checkSize(name, resized)),
          Effect.andThen(reconfigure(overrides))
        ),
      // Each task's values are checked against its schemas, which is where the public `Run` gets its types.
      run: runOf(core, options, execute) as WorkerBulkhead<T, S>["run"],
      snapshot: Effect.map(controls.snapshot, (snapshot) => ({ ...snapshot, ...workers.state() }))
    })
  }).pipe(Effect.orDie)

const runOf = (core: Core, { tasks }: Options, execute: Execute): Run => {
  const { protect } = runnerOf(core)
  const converters = new Map(Object.entries(tasks).map(([name, task]) => [name, convertersOf(name, task)]))
  return (name, input, call) =>
    Effect.withFiber((fiber) => {
      const task = converters.get(name)
      if (task === undefined) throw new TypeError(`${JSON.stringify(core.name)} has no task ${JSON.stringify(name)}`)
      // Bad input is the caller's bug: it is found before it can take a slot or count against the pool.
      const values = task.context.map(({ encode, key }) => encode(Context.getUnsafe(fiber.context, key)))
      const delay = new Delay(core.timer)
      const work = execute(task, [name, task.input.encode(input), ...values], call?.transfer, delay)
      // Buffers that have been moved cannot be sent again.
      return protect(work, { ...call, runsOnce: Boolean(call?.transfer?.length), delay })
    })
}
