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
  SECTION_KINDS,
  makeCore,
  runnerOf
} from "../../../internal/kit.ts"
import type { Options as PolicyOptions, Section } from "../../../Options.ts"
import type { CallOptions } from "../../../Policy.ts"
import { Delay } from "./Delay.ts"
import { endlessQueue, forgivingStarts, workerGate } from "./gate.ts"
import { checkSize, configureWorkers, type WorkerConfig, withPoolDefaults } from "./options.ts"
import { type Converters, convertersOf, type Request } from "./protocol.ts"
import type { Options, PoolState, WorkerBulkhead } from "../../WorkerBulkhead.ts"
import type { Tasks } from "../../WorkerTask.ts"

export type Transfer = ReadonlyArray<Transferable> | undefined

/** Runs admitted calls: on workers, or on the caller's own fiber. */
export interface Executor {
  /** Nothing if a task can start now, and otherwise a wait after which to ask again. */
  untilReady(): Effect.Effect<void, unknown> | undefined
  execute(task: Converters, request: Request, transfer: Transfer, delay: Delay): Effect.Effect<unknown, unknown>
  /** The last time that a call had its slot, and no worker to begin its task. */
  heldUpAt(now: number): number
  state(): PoolState
  /** The bulkhead's size has been set. */
  resize(): void
}

export type MakeExecutor = (core: Core, config: WorkerConfig) => Effect.Effect<Executor, never, Scope.Scope>

export type Run = (
  task: string,
  input: unknown,
  call?: CallOptions & { readonly transfer?: Transfer }
) => Effect.Effect<unknown, unknown>

interface Recipe {
  readonly options: Options
  /** What `policyOptionsOf` made of `options`, with any settings laid over it. */
  readonly policy: PolicyOptions
  readonly executor: MakeExecutor
  readonly serviceKey?: string
}

export const buildPool = <T extends Tasks, S extends Section>(
  name: string,
  { executor: makeExecutor, options, policy, serviceKey }: Recipe
): Effect.Effect<WorkerBulkhead<T, S>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const workerConfig = yield* configureWorkers(name, options)
    yield* checkSize(name, policy)
    const lastGate = workerGate(() => executor.untilReady())
    let made: Executor | undefined
    const core = yield* makeCore(name, policy, {
      kinds: SECTION_KINDS,
      serviceKey,
      adjust: (config) => withPoolDefaults(config, workerConfig),
      lastGate,
      troubles: () => {
        const message = made?.state().loadFailure
        return message === undefined ? [] : [{ reason: "workerLoadFailed", severity: "critical", message }]
      },
      essentials: (core) => ({ gate: allGates([endlessQueue(core), lastGate]) })
    })
    const executor: Executor = (made = yield* makeExecutor(core, workerConfig))
    core.gate(BulkheadGate)!.waitsAgain = forgivingStarts(workerConfig.startTimeout, (now) => executor.heldUpAt(now))
    executor.resize()
    core.reporter.listen((decision) => decision._tag === "Reconfigured" && executor.resize())

    const controls = controlsOf<S>(core)
    const { reconfigure } = controls
    return Object.assign(controls, {
      reconfigure: (overrides: Parameters<typeof reconfigure>[0]) =>
        Effect.suspend(() => applyOverrides(name, core.config.options, overrides)).pipe(
          Effect.flatMap((resized) => checkSize(name, resized)),
          Effect.andThen(reconfigure(overrides))
        ),
      // Each task's values are checked against its schemas, which is where the public `Run` gets its types.
      run: runOf(core, options, executor) as WorkerBulkhead<T, S>["run"],
      snapshot: Effect.map(controls.snapshot, (snapshot) => ({ ...snapshot, ...executor.state() }))
    })
  }).pipe(Effect.orDie)

const runOf = (core: Core, { tasks }: Options, executor: Executor): Run => {
  const { protect } = runnerOf(core)
  const converters = new Map(Object.entries(tasks).map(([name, task]) => [name, convertersOf(name, task)]))
  return (name, input, call) =>
    Effect.withFiber((fiber) => {
      const task = converters.get(name)
      if (task === undefined) throw new TypeError(`${JSON.stringify(core.name)} has no task ${JSON.stringify(name)}`)
      // Bad input is the caller's bug: it is found before it can take a slot or count against the pool.
      const values = task.context.map(({ encode, key }) => encode(Context.getUnsafe(fiber.context, key)))
      const delay = new Delay(core.timer)
      const work = executor.execute(task, [name, task.input.encode(input), ...values], call?.transfer, delay)
      // Buffers that have been moved cannot be sent again.
      return protect(work, { ...call, runsOnce: Boolean(call?.transfer?.length), delay })
    })
}
