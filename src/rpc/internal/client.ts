import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Headers from "effect/http/Headers"
import type * as Rpc from "effect/rpc/Rpc"
import type { RpcGroup } from "effect/rpc/RpcGroup"
import { isStreamSchema } from "effect/rpc/RpcSchema"
import * as Stream from "effect/Stream"
import {
  type BalancedRunner,
  callback,
  decodeOrThrow,
  enclosingOf,
  ErrorTags,
  failureOf,
  Flag,
  integer,
  isServerRefusal,
  judged,
  optional,
  PositiveDuration,
  recognize,
  recordOf,
  resolve,
  runnerFor,
  type RunOptions,
  stateOf,
  Struct,
  timeToTell,
  untyped,
  untypedBalancer,
  withOneEndpoint
} from "../../internal/kit.ts"
import type { Classify } from "../../Options.ts"
import type { Source } from "../../Policy.ts"
import * as Priority from "../../Priority.ts"
import type { Request } from "../ResilientRpc.ts"
import { PRIORITY, TIME_LEFT } from "./headers.ts"
import { invalid } from "./options.ts"

/** The options of a client's methods that matter here. The rest are passed on. */
interface SendOptions {
  readonly headers?: Headers.Input | undefined
  readonly discard?: boolean | undefined
  readonly asQueue?: boolean | undefined
  readonly streamBufferSize?: number | undefined
}

type Method<Result> = (payload: unknown, options?: SendOptions) => Result

type Client = Readonly<Record<string, Method<never> | undefined>>

/** As in Effect's own client. */
const DEFAULT_STREAM_BUFFER = 16

export const IsIdempotent = Context.Reference<boolean>("effect-resilience/ResilientRpc/Idempotent", {
  defaultValue: () => false
})

const OptionsSchema = Struct({
  key: optional(callback<(request: Request) => string>()),
  calls: optional(
    recordOf(
      "call options by procedure",
      Struct({
        classify: optional(callback<Classify>()),
        expected: optional(ErrorTags),
        timeout: optional(PositiveDuration),
        idleTimeout: optional(PositiveDuration),
        totalTimeout: optional(PositiveDuration),
        hedge: optional(Flag),
        cost: optional(integer(0))
      })
    )
  )
})

/** This wraps the client, because Effect's client middleware sees a request being sent and never its answer. */
export const protectProcedures = Effect.fnUntraced(function* (
  source: Source<unknown>,
  group: RpcGroup<Rpc.AnyWithProps>,
  ...rest: ReadonlyArray<unknown>
) {
  const policy = yield* resolve(source)
  const state = stateOf(policy)
  // A balancer's endpoints are its clients.
  const [client, options = {}] = state.kind === "balanced" ? [undefined, ...rest] : rest
  const { calls = {}, key } = decodeOrThrow("ResilientRpc", OptionsSchema, options)
  if (key !== undefined && state.kind !== "keyed") return yield* invalid(["key"], "only a keyed policy has keys")
  const runnerOf = (request: Request): BalancedRunner<Client> => {
    if (state.kind === "balanced") return untypedBalancer(policy)
    const runner = state.kind === "keyed" ? runnerFor(policy, key ? key(request) : request.tag) : untyped(policy)
    return withOneEndpoint(runner, client as Client)
  }
  const clients = state.kind === "balanced" ? state.endpoints().map(({ value }) => value) : [client]
  for (const tag of Object.keys(calls)) {
    if (!group.requests.has(tag)) return yield* invalid(["calls", tag], "the group has no such procedure")
  }
  for (const tag of group.requests.keys()) {
    if (clients.every((each) => typeof (each as Client | undefined)?.[tag] === "function")) continue
    return yield* invalid([state.kind === "balanced" ? "endpoints" : "client", tag], "the client has no such method")
  }

  const protectEffect =
    (tag: string, call: RunOptions): Method<unknown> =>
    (payload, options) => {
      const attempt = (client: Client): Effect.Effect<unknown, unknown> =>
        Effect.withFiber((fiber) => {
          // A handler whose result is discarded goes on after its caller has left.
          const allowed = options?.discard ? Infinity : timeToTell(enclosingOf(fiber))
          return Effect.flatMap(describingCaller(options, allowed), (options) => client[tag]!(payload, options))
        })
      return Effect.suspend(() => runnerOf({ tag, payload }).protect(attempt, call))
    }

  const protectStream =
    (tag: string, call: RunOptions): Method<unknown> =>
    (payload, options) => {
      // A policy's deadline ends with the first element, so none is sent. One that does expire cancels the request.
      const described = describingCaller({ ...options, asQueue: false }, Infinity)
      const attempt = (client: Client): Stream.Stream<unknown, unknown> =>
        Stream.unwrap(Effect.map(described, (options) => client[tag]!(payload, options)))
      const stream = Stream.suspend(() => runnerOf({ tag, payload }).protectStream(attempt, call))
      if (!options?.asQueue) return stream
      return Stream.toQueue(stream, { capacity: options.streamBufferSize ?? DEFAULT_STREAM_BUFFER })
    }

  return Object.fromEntries(
    Array.from(group.requests, ([tag, rpc]) => {
      const call = { ...calls[tag], idempotent: Context.get(rpc.annotations, IsIdempotent), usual }
      const protect = isStreamSchema(rpc.successSchema) ? protectStream : protectEffect
      return [tag, protect(tag, call)]
    })
  )
})

/** Adds the priority in force, and the milliseconds for which the caller will wait. */
const describingCaller = (options: SendOptions | undefined, allowed: number): Effect.Effect<SendOptions | undefined> =>
  Effect.map(Priority.current, (priority) => {
    if (priority === "normal" && allowed === Infinity) return options
    const ours = {
      ...(priority !== "normal" && { [PRIORITY]: priority }),
      // Rounded up, so that the caller's own limit is the first to expire, and the server is not blamed for it.
      ...(allowed !== Infinity && { [TIME_LEFT]: `${Math.ceil(allowed)}` })
    }
    return { ...options, headers: Headers.setAll(Headers.fromInput(options?.headers), ours) }
  })

/** An error that a procedure declares is the server's answer, unless it says otherwise. A refused request never ran. */
const usual: RunOptions["usual"] = (exit, clock) => {
  if (exit._tag === "Success") return undefined
  const error = failureOf(exit)
  const judgement = recognize(error, clock) ?? judged("ignored")
  return isServerRefusal(error) ? { ...judgement, applied: "none" } : judgement
}
