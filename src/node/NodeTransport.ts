/** An `HttpClient` with a connection pool of its own, so that one slow dependency cannot take another's sockets. */
import type { AgentOptions } from "node:https"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import type * as ByteSize from "effect/ByteSize"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { MaxBodySize } from "../http/internal/client/clientOptions.ts"
import {
  decodeOrThrow,
  FinitePositiveDuration,
  integer,
  leaf,
  optional,
  PositiveDuration,
  Struct,
  withDefault
} from "../internal/kit.ts"
import { ConnectionPool } from "./internal/transport/ConnectionPool.ts"
import { sendThrough } from "./internal/transport/send.ts"

/**
 * A pool's size and time limits. Each timeout fails as a `TransportError` whose `cause` is a `Timeout`. One that is left
 * at its default never cuts in before a timeout or deadline around the request. They run on real time, whatever the
 * `Clock`, and your own slow producer or reader does not set them off.
 */
export interface Options {
  /** For each host and port. Default: 100. */
  readonly maxConnections?: number | undefined
  /** How many requests may wait for each host and port. One more fails with the `cause` `BulkheadFull`. Default: 1,000. */
  readonly maxQueue?: number | undefined
  /** The wait for a connection while all are in use. Its phase is `"connect"`. Default: 10 s. */
  readonly queueTimeout?: Duration.Input | undefined
  /** DNS, TCP and TLS together. Default: 2 s. */
  readonly connectTimeout?: Duration.Input | undefined
  /** How long the server may take no more of the request. Default: 30 s. */
  readonly writeTimeout?: Duration.Input | undefined
  /** How long the server may stay silent once it has the request. Default: 30 s. */
  readonly readTimeout?: Duration.Input | undefined
  /** An unused connection is closed after this, or sooner if the server says that it will. Default: 4 s. */
  readonly idleTimeout?: Duration.Input | undefined
  /** An older connection is not used again, so that a name which has moved is looked up anew. Default: 1 minute. */
  readonly maxConnectionAge?: Duration.Input | undefined
  /** The most that a compressed body may expand to in `text`, `json` and the like. Default: 32 MiB. */
  readonly maxBodySize?: ByteSize.Input | undefined
  /** Passed to Node's `net.connect` and `tls.connect`: `ca`, `cert`, `key`, `servername`, `lookup` and so on. */
  readonly connect?: ConnectOptions | undefined
}

/** The options of Node's HTTPS agent, without those of its pool. */
export type ConnectOptions = Omit<
  AgentOptions,
  "keepAlive" | "maxSockets" | "maxTotalSockets" | "maxFreeSockets" | "scheduling" | "timeout"
>

const OptionsSchema = Struct({
  maxConnections: withDefault(integer(1), 100),
  maxQueue: withDefault(integer(0), 1000),
  queueTimeout: optional(PositiveDuration),
  connectTimeout: optional(PositiveDuration),
  writeTimeout: optional(PositiveDuration),
  readTimeout: optional(PositiveDuration),
  idleTimeout: withDefault(FinitePositiveDuration, "4 seconds"),
  maxConnectionAge: withDefault(PositiveDuration, "1 minute"),
  maxBodySize: MaxBodySize,
  connect: optional(leaf<ConnectOptions>({ kind: "code" }, "an object", Predicate.isObject))
})

/** The most that Node's timers take. */
const LONGEST_IDLE = 2 ** 31 - 1

/**
 * Opens a pool that lives as long as the scope. Bad options are a defect, an `InvalidOptions`. A response that nobody
 * reads keeps its connection for the read timeout, and then until another request needs it. A request with its own
 * `Accept-Encoding`, or a `Range`, gets the bytes as they came.
 */
export const make = (options: Options = {}): Effect.Effect<HttpClient.HttpClient, never, Scope.Scope> =>
  Effect.gen(function* () {
    const config = decodeOrThrow("NodeTransport", OptionsSchema, options)
    const { connect, maxConnections } = config
    const agents = yield* NodeHttpClient.makeAgent({
      ...connect,
      keepAlive: true,
      maxSockets: maxConnections,
      maxFreeSockets: maxConnections,
      timeout: Math.min(config.idleTimeout, LONGEST_IDLE)
    })
    const pool = new ConnectionPool([agents.http, agents.https], config)
    yield* Effect.addFinalizer(() => Effect.sync(() => pool.close()))
    const client = yield* Effect.provideService(NodeHttpClient.makeNodeHttp, NodeHttpClient.HttpAgent, agents)
    return HttpClient.makeWith(Effect.flatMap(sendThrough(client, pool, config.maxBodySize)), client.preprocess)
  })

/**
 * Provides a transport as the `HttpClient`. Each call gives a layer with a pool of its own.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { HttpClient } from "effect/http"
 * import { NodeTransport } from "effect-resilience/node"
 *
 * const stock = HttpClient.get("http://127.0.0.1:8080/stock/42").pipe(
 *   Effect.flatMap((response) => response.json),
 *   Effect.provide(NodeTransport.layer({ maxConnections: 20 }))
 * )
 * ```
 */
export const layer = (options?: Options): Layer.Layer<HttpClient.HttpClient> =>
  Layer.effect(HttpClient.HttpClient, make(options))
