/** What travels between a pool and its workers. Messages are tuples, which clone faster than objects. */
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Codec, Task } from "../../WorkerTask.ts"
import type { Ambient } from "./ambient.ts"

/** A task's name, its input and the values of its `context`, all encoded. */
export type Request = readonly [task: string, input: unknown, ...values: Array<unknown>]
export type Reply = readonly [kind: "value" | "error" | "defect" | "interrupted", payload?: unknown]

export type Dispatch = readonly [ambient: Ambient | undefined, ...request: Request]

/** An uncaught error, from the work that is running or from work that had ended. */
type FaultReport =
  | readonly [kind: "crashed", error: unknown, code: string | undefined]
  | readonly [kind: "strayFault", error: unknown, code: string | undefined]

/** `"probe"` asks whether the worker can take a task, and the answer is `"ready"`. A `"full"` one takes no more. */
export type ToWorker = Dispatch | "probe" | "interrupt" | "close"
export type FromWorker = Reply | FaultReport | "ready" | "full"

/** Both directions throw a `TypeError` that says which value of which task is wrong. */
interface Converter {
  readonly encode: (value: unknown) => unknown
  readonly decode: (encoded: unknown) => unknown
}

export interface Converters {
  readonly input: Converter
  readonly output: Converter
  readonly error: Converter
  readonly context: ReadonlyArray<Converter & Pick<NonNullable<Task["context"]>[number], "key">>
}

const converter = (schema: Codec, what: string): Converter => {
  const explained =
    (convert: (value: unknown) => Exit.Exit<unknown, Schema.SchemaError>, problem: string) =>
    (value: unknown): unknown => {
      const exit = convert(value)
      if (exit._tag === "Success") return exit.value
      throw new TypeError(`${what} ${problem}: ${String(Cause.squash(exit.cause))}`)
    }
  return {
    encode: explained(Schema.encodeUnknownExit(schema), "does not fit its schema"),
    decode: explained(
      Schema.decodeUnknownExit(schema),
      "changed on its way to or from the worker (a schema for class instances needs Schema.toCodecJson)"
    )
  }
}

export const convertersOf = (name: string, { context = [], error, input, output }: Task): Converters => {
  const of = `of task ${JSON.stringify(name)}`
  return {
    input: converter(input, `The input ${of}`),
    output: converter(output, `The output ${of}`),
    error: converter(error ?? Schema.Never, `The error ${of}`),
    context: context.map(({ key, schema }) => ({ key, ...converter(schema, `The value "${key.key}" ${of}`) }))
  }
}

const defects = converter(Schema.Defect({ includeStack: true }), "A defect")

export const defectReply = (defect: unknown): Reply => ["defect", defects.encode(defect)]

/** Node's errors are told apart by their `code`, which the schema for defects leaves out. */
export const faultReport = (kind: FaultReport[0], error: unknown): FaultReport => [
  kind,
  defects.encode(error),
  error instanceof Error && "code" in error && Predicate.isString(error.code) ? error.code : undefined
]

export const faultOf = ([, encoded, code]: FaultReport): unknown => {
  const error = defects.decode(encoded)
  return code === undefined ? error : Object.assign(error as Error, { code })
}

export const replyOf = (task: Converters, exit: Exit.Exit<unknown, unknown>): Reply => {
  if (exit._tag === "Success") return ["value", task.output.encode(exit.value)]
  const died = exit.cause.reasons.find(Cause.isDieReason)
  if (died !== undefined) return defectReply(died.defect)
  const failed = exit.cause.reasons.find(Cause.isFailReason)
  return failed === undefined ? ["interrupted"] : ["error", task.error.encode(failed.error)]
}

export const exitOf = (task: Converters, [kind, payload]: Reply): Exit.Exit<unknown, unknown> => {
  try {
    if (kind === "value") return Exit.succeed(task.output.decode(payload))
    if (kind === "error") return Exit.fail(task.error.decode(payload))
    return kind === "defect" ? Exit.die(defects.decode(payload)) : Exit.interrupt()
  } catch (defect) {
    return Exit.die(defect)
  }
}
