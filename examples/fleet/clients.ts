// `NodeRedis` is a client for one server. For a cluster or sentinels, copy this file and give one of its layers to a fleet as `redis`.
import { createHash } from "node:crypto"
import { Effect, Layer } from "effect"
import { Redis } from "effect/persistence"
import { createCluster, createSentinel } from "redis"

interface Client {
  on(event: "error", listener: () => void): unknown
  connect(): Promise<unknown>
  destroy(): unknown
}

/** As much of the `Redis` service as a fleet uses. */
const layerOf = <C extends Client>(create: () => C, run: (client: C, args: Array<string>) => Promise<unknown>) =>
  Layer.effect(
    Redis.Redis,
    Effect.gen(function* () {
      const attempt = <A>(act: () => Promise<A>) =>
        Effect.tryPromise({ try: act, catch: (cause) => new Redis.RedisError({ cause }) })
      const client = yield* Effect.acquireRelease(Effect.sync(create), (made) => Effect.sync(() => made.destroy()))
      // An error with no listener would end the process. The fleet logs the commands that fail.
      client.on("error", () => {})
      yield* attempt(() => client.connect())
      const send = <A>(...args: ReadonlyArray<string>) => attempt(() => run(client, [...args]) as Promise<A>)
      const unused = Effect.die("A fleet only runs scripts")
      return Redis.Redis.of({
        send,
        subscribe: () => unused,
        reserve: unused,
        eval: (script) => {
          const hash = createHash("sha1").update(script.lua).digest("hex")
          return (...params) => {
            const args = [script.numberOfKeys(...params), ...script.params(...params)].map(String)
            // Unlike SCRIPT LOAD, EVAL has a key, so it reaches the server that lacks the script.
            return Effect.catchIf(
              send("EVALSHA", hash, ...args),
              ({ cause }) => String(cause).includes("NOSCRIPT"),
              () => send("EVAL", script.lua, ...args)
            )
          }
        }
      })
    })
  )

export const cluster = (urls: ReadonlyArray<string>) =>
  layerOf(
    () => createCluster({ rootNodes: urls.map((url) => ({ url })) }),
    (client, args) => client.sendCommand(args[3], false, args)
  )

export const sentinel = (name: string, sentinels: Array<{ host: string; port: number }>) =>
  layerOf(
    () => createSentinel({ name, sentinelRootNodes: sentinels }),
    (client, args) => client.sendCommand(false, args)
  )
