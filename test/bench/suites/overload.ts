// A server with more requests than CPU, beside three load shedders. All of it takes about ten minutes. `--millis=5`,
// `--over=pool`, `--server=guard` and `--only-3x` choose a part.
import { fork } from "node:child_process"
import { once } from "node:events"
import { table, whole } from "../harness.ts"
import { closedLoop, type Load, openLoop, type Over, type Result } from "../overload/load.ts"
import type { Contender } from "../overload/server.ts"

/** Each peer tries all of its settings at 3x with the first handler, and keeps the most useful for that kind of connection. */
const SETTINGS = {
  Ingress: [{}],
  "Ingress, after a 20 ms wait": [{}],
  guard: [{}],
  "under-pressure": [
    { maxEventLoopDelay: 10, sampleInterval: 10 },
    { maxEventLoopDelay: 50, sampleInterval: 50 },
    { maxEventLoopUtilization: 0.98, eventLoopUtilizationMode: "interval", sampleInterval: 10 }
  ],
  "overload-protection": [{ maxEventLoopDelay: 42 }, { maxEventLoopDelay: 10 }, { maxEventLoopDelay: 2 }],
  toobusy: [
    { maxLag: 10, interval: 16 },
    { maxLag: 30, interval: 50 },
    { maxLag: 70, interval: 500 }
  ]
} satisfies Partial<Record<Contender, ReadonlyArray<object>>>

const chosen = <T>(name: string, all: ReadonlyArray<T>): ReadonlyArray<T> => {
  const named = all.filter((value) => process.argv.includes(`--${name}=${String(value)}`))
  return named.length > 0 ? named : all
}

const withServer = async <T>(contender: Contender, settings: object, use: (port: number) => Promise<T>): Promise<T> => {
  const child = fork(new URL("../overload/server.ts", import.meta.url), [contender, JSON.stringify(settings)], {
    execArgv: ["--import", "tsx"],
    timeout: 30_000
  })
  try {
    const [port] = (await once(child, "message")) as [number]
    await closedLoop(port, 0, "kept-alive", 300)
    return await use(port)
  } finally {
    child.kill("SIGKILL")
  }
}

const measure = (contender: Contender, settings: object, load: Load) =>
  withServer(contender, settings, (port) => openLoop(port, load))

/** Noise only ever lowers a rate, so the best of three is the fairest. */
const capacityOf = async (port: number, millis: number, over: Over): Promise<number> => {
  const rate = () => closedLoop(port, millis, over, 250)
  return Math.max(await rate(), await rate(), await rate())
}

const percent = (share: number) => `${(share * 100).toFixed(share < 0.1 ? 1 : 0)}%`

const reportOver = async (over: Over): Promise<void> => {
  const rows: Array<Array<string>> = []
  const best = new Map<Contender, object>()
  for (const millis of chosen("millis", [5, 0.5, 0.1, 50])) {
    // A refusal costs at least what an empty handler does. That bounds the useful share, unless the kernel turns
    // requests away for nothing, as it does with new connections once its queue is full.
    const [capacity, empty] = await withServer(
      "bare",
      {},
      async (port) => [await capacityOf(port, millis, over), await capacityOf(port, 0, over)] as const
    )
    const ceiling = (times: number) => percent(Math.max(0, (empty - times * capacity) / (empty - capacity)))
    rows.push([
      `${millis} ms`,
      `the most that refusals leave of ${whole(capacity)} a second`,
      ceiling(3),
      ceiling(10),
      "",
      "",
      ""
    ])
    const at = (times: number, pause?: number): Load => ({
      millis,
      over,
      before: capacity * 0.6,
      perSecond: capacity * times,
      pause
    })
    const useful = (result: Result) => percent(result.useful / capacity) + (result.fellBehind ? "*" : "")

    for (const contender of chosen("server", Object.keys(SETTINGS) as Array<keyof typeof SETTINGS>)) {
      const tried = []
      for (const settings of best.has(contender) ? [best.get(contender)!] : SETTINGS[contender]) {
        tried.push({ settings, at3: await measure(contender, settings, at(3)) })
      }
      const { at3, settings } = tried.reduce((a, b) => (b.at3.useful > a.at3.useful ? b : a))
      best.set(contender, settings)
      rows.push([
        `${millis} ms`,
        `${contender} ${Object.values(settings).join("/")}`,
        useful(at3),
        process.argv.includes("--only-3x") ? "" : useful(await measure(contender, settings, at(10))),
        percent(at3.critical),
        Number.isNaN(at3.p99) ? "none served" : `${whole(at3.p99)} ms`,
        process.argv.includes("--only-3x") ? "" : percent((await measure(contender, settings, at(0.6, 200))).refused)
      ])
    }
  }
  table(
    `Overload from its onset, over ${over} connections (* the generator could not keep up)`,
    ["Handler", "Server", "Useful, 3x", "Useful, 10x", "Critical, 3x", "p99, 3x", "Refused, 60% and a pause"],
    [["", "Target", "85%, or 80% at 0.5 ms", "", "99%", "150 ms", "none"], ...rows]
  )
}

export const report = async (): Promise<void> => {
  for (const over of chosen<Over>("over", ["pool", "kept-alive", "new"])) await reportOver(over)
}
