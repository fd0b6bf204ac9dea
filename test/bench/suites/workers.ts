// Throughput of a worker pool, on threads and on processes, against piscina and tinypool's processes at the same size.
import { Effect } from "effect"
import { WorkerBulkhead } from "effect-resilience/node"
import { setTimeout } from "node:timers/promises"
import { Piscina } from "piscina"
import { Tinypool } from "tinypool"
import { burn } from "../fixtures/work.mjs"
import { tasks } from "../fixtures/worker.mjs"
import { against, type Batch, compare, isolated, median, nanosPerCall, table, whole } from "../harness.ts"
import { effectLoop, keep, promiseLoop } from "../loops.ts"

const THREADS = 2
const QUEUE = 2 * THREADS
const size = { minThreads: THREADS, maxThreads: THREADS, maxQueue: QUEUE }
const fixture = (file: string) => new URL(`../fixtures/${file}`, import.meta.url)
const module = fixture("worker.mjs")
const filename = fixture("work.mjs").href

type Task = keyof typeof tasks
type Isolation = "process" | "thread"

const ours = (isolation: Isolation) => async (task: Task, input: unknown) => {
  const limits = { maxWait: "10 seconds", timeout: "10 seconds" } as const
  const pool = await keep(WorkerBulkhead.make("bench", { ...size, ...limits, tasks, module, isolation }))
  return effectLoop(() => pool.run(task, input))
}

const contenders = {
  threads: ours("thread"),
  piscina: async (task: Task, input: unknown) => {
    const pool = new Piscina({ ...size, filename, name: task })
    return promiseLoop(() => pool.run(input))
  },
  processes: ours("process"),
  tinypool: async (task: Task, input: unknown) => {
    // Its default is JSON, which is the quicker for a number and cannot carry bytes.
    const serialization = task === "echo" ? "advanced" : "json"
    const pool = new Tinypool({ ...size, filename, name: task, runtime: "child_process", serialization })
    return promiseLoop(() => pool.run(input))
  }
} satisfies Record<string, (task: Task, input: unknown) => Promise<Batch>>

type Contender = keyof typeof contenders

/** Tasks a second. For `echo`, `amount` is the number of bytes. */
export const measure = async (name: Contender, task: Task, amount: number, callers: number) => {
  const batch = await contenders[name](task, task === "echo" ? new Uint8Array(amount) : amount)
  await batch(THREADS, 1)
  // The harness warms up with a thousand calls, which is too many for a slow task.
  if (task === "tiny") return 1e9 / (await nanosPerCall(batch, callers))
  const calls = Math.ceil(((task === "echo" ? 200 : 60) * THREADS) / callers)
  await batch(callers, calls >> 2)
  const start = performance.now()
  await batch(callers, calls)
  return (1000 * callers * calls) / (performance.now() - start)
}

const roundsIn10Millis = () => {
  const rounds = 5_000_000
  const times = Array.from({ length: 9 }, () => {
    const start = performance.now()
    burn(rounds)
    return performance.now() - start
  })
  return Math.round((10 * rounds) / median(times))
}

/** At worst, how long after its timeout the caller of a stuck task hears of it, and its slot is free. */
export const lateness = async (isolation: Isolation, task: Task) => {
  const timeout = 100
  const pool = await keep(WorkerBulkhead.make("bench", { tasks, module, isolation, maxThreads: 1, timeout }))
  const rounds: Array<{ start: number; caller: number; slot: number }> = []
  for (let round = 0; round < 5; round++) {
    const asked = performance.now()
    await Effect.runPromise(pool.run("tiny", 1, { timeout: "10 seconds" }))
    const began = performance.now()
    const error = await Effect.runPromise(Effect.flip(pool.run(task, Infinity)))
    if (error._tag !== "Timeout") throw error
    const caller = performance.now() - began - timeout
    while (Effect.runSync(pool.snapshot).bulkhead.running > 0) await setTimeout(1)
    rounds.push({ start: began - asked, caller, slot: performance.now() - began - timeout })
  }
  return {
    start: median(rounds.map(({ start }) => start)),
    caller: Math.max(...rounds.map(({ caller }) => caller)),
    slot: Math.max(...rounds.map(({ slot }) => slot))
  }
}

const reportThroughput = async () => {
  const names = Object.keys(contenders) as Array<Contender>
  const busy = THREADS + QUEUE
  const rows: Array<Array<string>> = []
  for (const [label, task, amount, callers] of [
    ["tiny", "tiny", 1, 1],
    ["tiny", "tiny", 1, busy],
    ["10 ms", "burn", roundsIn10Millis(), busy],
    ["1 MB each way", "echo", 2 ** 20, busy]
  ] as const) {
    const speed = await compare(names, (name) => isolated(import.meta.url, "measure", name, task, amount, callers))
    rows.push([
      label,
      String(callers),
      ...names.map((name) => whole(speed[name])),
      against(speed.threads / speed.piscina, task === "burn" ? undefined : 1),
      against(speed.processes / speed.tinypool, task === "tiny" ? 1 : undefined),
      against(speed.processes / speed.piscina, task === "burn" ? 0.95 : undefined)
    ])
  }
  table(
    `Tasks a second on ${THREADS} workers (ours with schemas and a timeout)`,
    ["task", "callers", ...names, "threads / piscina", "processes / tinypool", "processes / piscina"],
    rows
  )
}

const reportLateness = async () => {
  const late = (millis: number) => `${whole(millis)} (target 100: ${millis <= 100 ? "met" : "MISSED"})`
  const rows: Array<Array<string>> = []
  for (const [label, isolation, task] of [
    ["endless loop", "thread", "burn"],
    ["endless loop", "process", "burn"],
    ["native call", "process", "native"]
  ] as const) {
    const { caller, slot, start } = await isolated<Awaited<ReturnType<typeof lateness>>>(
      import.meta.url,
      "lateness",
      isolation,
      task
    )
    rows.push([label, isolation, late(caller), late(slot), whole(start)])
  }
  table(
    "Milliseconds past a timeout",
    ["stuck in", "isolation", "caller leaves", "slot is free", "a worker's start"],
    rows
  )
}

export const report = async () => {
  await reportThroughput()
  await reportLateness()
}
