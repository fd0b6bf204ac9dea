import { Effect, Exit, Schedule } from "effect"
import { isSqlError } from "effect/sql/SqlError"
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { label } from "../support.ts"

/** An SQL error's reason, any other error's tag, or the value. */
export const told = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.catch(effect, (error) => Effect.succeed(isSqlError(error) ? error.reason._tag : label(Exit.fail(error))))

export const until = <E, R>(condition: Effect.Effect<boolean, E, R>) =>
  Effect.repeat(condition, { until: (met) => met, schedule: Schedule.spaced(10) })

export const range = (count: number) => Array.from({ length: count }, (_, index) => index)

/** Stands between a client and a loopback port, until the scope closes. */
export const proxyTo = (port: number) =>
  Effect.gen(function* () {
    const sockets = new Set<Socket>()
    const databases = new Set<Socket>()
    const held: Array<() => void> = []
    let isFrozen = false
    const whenThawed = (act: () => void) => (isFrozen ? held.push(act) : act())
    const silent = new Set<Socket>()
    let trap: { text: string; spring: () => void } | undefined
    const server = createServer((client) => {
      const database = connect(port, "127.0.0.1")
      client.on("data", (bytes) => {
        if (trap === undefined || !bytes.includes(trap.text)) return
        trap.spring()
        trap = undefined
      })
      for (const [from, to] of [
        [client, database],
        [database, client]
      ] as const) {
        sockets.add(from.setNoDelay())
        from.on("data", (bytes) => silent.has(from) || whenThawed(() => to.write(bytes)))
        from.on("error", () => {}).on("close", () => silent.has(to) || whenThawed(() => to.end()))
      }
      databases.add(database)
    })
    const cut = () => sockets.forEach((socket) => socket.destroy())
    // As at a fail-over: the server forgets its sessions, no client is told, and new connections work.
    const silence = () => {
      for (const socket of sockets) silent.add(socket)
      for (const database of databases) database.destroy()
    }
    yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
    yield* Effect.addFinalizer(() => Effect.sync(() => server.close() && cut()))
    return {
      port: (server.address() as AddressInfo).port,
      cut: Effect.sync(cut),
      /** Acts once, when a client next sends this text, and before the server gets it. */
      at: (text: string, act: "cut" | "silence") =>
        Effect.sync(() => (trap = { text, spring: act === "cut" ? cut : silence })),
      hasSilent: Effect.sync(() => [...silent].some((socket) => !socket.closed)),
      freeze: Effect.sync(() => (isFrozen = true)),
      thaw: Effect.sync(() => {
        isFrozen = false
        for (const act of held.splice(0)) act()
      })
    }
  })
