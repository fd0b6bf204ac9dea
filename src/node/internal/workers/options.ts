import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { pick } from "effect/Struct"
import { availableParallelism } from "node:os"
import { InvalidOptions } from "../../../Errors.ts"
import {
  AnyDuration,
  type Config,
  converted,
  decodeOrThrow,
  FiniteDuration,
  FinitePositiveDuration,
  integer,
  leaf,
  millisOf,
  oneOf,
  type Option,
  optional,
  OptionsSchema,
  PositiveDuration,
  type Problem,
  problemsOf,
  recordOf,
  Struct,
  timeoutGroup,
  withDefault
} from "../../../internal/kit.ts"
import type { Options as PolicyOptions } from "../../../Options.ts"
import type { Options } from "../../WorkerBulkhead.ts"
import { processIsolation } from "./process/isolation.ts"
import { threadIsolation } from "./thread/isolation.ts"

export const ISOLATIONS = { process: processIsolation, thread: threadIsolation }

/** The options that are not a policy's, with the defaults filled in. Times are in milliseconds. */
export type WorkerConfig = Pick<typeof PoolSchema.Type, (typeof SENT)[number]> & {
  readonly name: string
  readonly module: string
  readonly taskNames: ReadonlyArray<string>
}

/** Only these can be sent to a worker as they are: the rest hold schemas and functions. */
const SENT = ["grace", "isolation", "keepAlive", "memoryLimitMb", "minThreads", "startTimeout"] as const

const MOST_WORKERS = 1024
/** Node fires a longer timer at once. */
const LONGEST_TIMER = 2 ** 31 - 1
/** The caller does not wait longer than this for a killed worker to be gone. A native call can hold up a thread. */
const TERMINATION = 25

const code = (expected: string, accepts: (input: unknown) => boolean): Option<unknown> =>
  leaf({ kind: "code" }, expected, accepts)
const Codec = code("a Schema", Schema.isSchema)

const timerLength = (duration: Option<number>): Option<number> =>
  converted(duration, (millis) => Math.min(millis, LONGEST_TIMER))

const TaskSchema = Struct({
  input: Codec,
  output: Codec,
  error: optional(Codec),
  context: optional(
    code(
      "a list of { key, schema }",
      (input) => Array.isArray(input) && input.every((each) => Context.isKey(each?.key) && Schema.isSchema(each.schema))
    )
  )
})

const Size = integer(1, MOST_WORKERS)

const { bulkhead: _, ...sections } = OptionsSchema.fields

const SOME_TASKS = "an object with at least one task"

const PoolSchema = Struct(
  {
    tasks: recordOf(SOME_TASKS, TaskSchema),
    module: code(
      'a file URL, such as new URL("./worker.js", import.meta.url)',
      (input) => input instanceof URL && input.protocol === "file:"
    ),
    isolation: withDefault(oneOf(["process", "thread"], '"process" or "thread"'), "process"),
    minThreads: withDefault(integer(0, MOST_WORKERS), 0),
    maxThreads: optional(Size),
    maxQueue: optional(integer(0)),
    maxWait: optional(AnyDuration),
    keepAlive: withDefault(timerLength(PositiveDuration), "1 minute"),
    memoryLimitMb: withDefault(integer(16), 512),
    grace: withDefault(timerLength(FiniteDuration), "40 millis"),
    startTimeout: withDefault(timerLength(FinitePositiveDuration), "10 seconds"),
    ...sections
  },
  ({ maxThreads = Infinity, minThreads, tasks }) => {
    if (Object.keys(tasks).length === 0) return { option: "tasks", expected: SOME_TASKS }
    return minThreads > maxThreads ? { option: "minThreads", expected: "at most maxThreads" } : undefined
  }
)

/** Throws `InvalidOptions`. */
export const configureWorkers = (name: string, options: Options): WorkerConfig => ({
  ...pick(decodeOrThrow(String(name), PoolSchema, options), SENT),
  name,
  module: options.module.href,
  taskNames: Object.keys(options.tasks)
})

/** The pool as the policy that settings, metrics and health see: its workers are the bulkhead's slots. */
export const policyOptionsOf = (options: Options): PolicyOptions => {
  const { maxQueue, maxThreads, maxWait, minThreads = 1 } = options
  return {
    ...Object.fromEntries(Object.entries(options).filter(([key]) => Object.hasOwn(sections, key))),
    bulkhead: {
      maxConcurrent: maxThreads ?? Math.max(1, minThreads, availableParallelism() - 1),
      ...(maxQueue !== undefined && { maxQueue }),
      ...(maxWait !== undefined && { maxWait })
    }
  }
}

/** A bulkhead may have a million slots, but a pool may not, whether its size comes from code or from settings. */
export const sizeProblems = ({ bulkhead }: PolicyOptions): ReadonlyArray<Problem> =>
  problemsOf(Size, bulkhead?.maxConcurrent).map(({ message }) => ({ path: ["bulkhead", "maxConcurrent"], message }))

export const checkSize = (name: string, options: PolicyOptions): Effect.Effect<void, InvalidOptions> => {
  const problems = sizeProblems(options)
  return problems.length > 0 ? Effect.fail(new InvalidOptions({ policy: name, problems })) : Effect.void
}

/** The two defaults in which a pool differs from a policy. Applied last, so that the queue follows a resize. */
export const withPoolDefaults = (config: Config, { grace }: WorkerConfig): Config => {
  const { bulkhead, options } = config
  return {
    ...config,
    timeout: {
      ...config.timeout,
      abandonAfter: millisOf(timeoutGroup(options.timeout).abandonAfter ?? grace + TERMINATION)
    },
    bulkhead: { ...bulkhead!, maxQueue: options.bulkhead!.maxQueue ?? 2 * bulkhead!.maxConcurrent }
  }
}
