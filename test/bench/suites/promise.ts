// What the face for promises costs: `run` beside cockatiel, and Express behind `guard`. `--run` or `--guard` chooses one.
import { NodeIngress } from "effect-resilience/node"
import { Resilience } from "effect-resilience/promise"
import express from "express"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { cockatiel, stack } from "../contenders.ts"
import { against, compare, isolated, least, nanosPerCall, type Paired, table, whole } from "../harness.ts"
import { promiseLoop, resolved } from "../loops.ts"
import { CONNECTIONS, loadBoth } from "../throughput.ts"

const idempotent = { idempotent: true }
const withSignal = (signal: AbortSignal) => Promise.resolve(signal.aborted)

export const call = async (side: "ours" | "cockatiel", callers: number, takesSignal: boolean): Promise<number> => {
  if (side === "ours") {
    const { run } = (await Resilience.make({ bench: stack })).policies.bench
    const work: (signal: AbortSignal) => Promise<unknown> = takesSignal ? withSignal : resolved
    return nanosPerCall(
      promiseLoop(() => run(work, idempotent)),
      callers
    )
  }
  const policy = cockatiel()
  const work: (given: { signal: AbortSignal }) => Promise<unknown> = takesSignal
    ? ({ signal }) => withSignal(signal)
    : resolved
  return nanosPerCall(
    promiseLoop(() => policy.execute(work)),
    callers
  )
}

const fronts = {
  "a bulkhead": { bulkhead: { maxConcurrent: 200 } },
  "a bulkhead and a deadline": { bulkhead: { maxConcurrent: 200 }, deadline: "10 seconds" }
} as const

const BODY = { text: "a".repeat(1000) }

/** Serves bare, then starts a second process that serves behind the guard, which starts the load. */
export const serve = async (front: keyof typeof fronts, barePort?: number): Promise<Paired> => {
  const app = express().get("/", async (_, response) => response.json(await Promise.resolve(BODY)))
  const listener =
    barePort === undefined
      ? app
      : NodeIngress.guard(await Resilience.make({ front: fronts[front] }), app, { policy: "front" })
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  return barePort === undefined
    ? isolated(import.meta.url, "serve", front, port)
    : loadBoth(barePort, port, JSON.stringify(BODY).length)
}

const reportRun = async (): Promise<void> => {
  const rows = []
  for (const [callers, takesSignal] of [
    [1, false],
    [100, false],
    [1, true]
  ] as const) {
    const measure = (side: string) => isolated<number>(import.meta.url, "call", side, callers, takesSignal)
    const cost = await compare(["ours", "cockatiel"], measure, 2, least)
    const ratio = against(cost.cockatiel / cost.ours, takesSignal ? undefined : 2)
    rows.push([String(callers), takesSignal ? "yes" : "no", whole(cost.ours), whole(cost.cockatiel), ratio])
  }
  table("A call through the stack, in ns", ["Callers", "Takes a signal", "run", "cockatiel", "Faster by"], rows)
}

const reportGuard = async (): Promise<void> => {
  const rows = []
  for (const front of Object.keys(fronts)) {
    const { base, other, ratio } = await isolated<Paired>(import.meta.url, "serve", front)
    rows.push([front, whole(base), whole(other), against(ratio, 0.9)])
  }
  table(
    `Express's requests a second, over ${CONNECTIONS} connections`,
    ["guard with", "Bare", "Guarded", "Ratio"],
    rows
  )
}

export const report = async (): Promise<void> => {
  if (!process.argv.includes("--guard")) await reportRun()
  if (!process.argv.includes("--run")) await reportGuard()
}
