import { fork } from "node:child_process"

/** Calls the suite's exported function `name` in a fresh process. Arguments and result travel as JSON. */
export const isolated = <T>(suiteUrl: string, name: string, ...args: ReadonlyArray<unknown>): Promise<T> =>
  new Promise((resolve, reject) => {
    let result: T | undefined
    fork(new URL("child.ts", import.meta.url), [suiteUrl, name, JSON.stringify(args)], {
      execArgv: ["--import", "tsx", "--expose-gc"],
      timeout: 300_000
    })
      .on("message", (message) => (result = message as T))
      .on("exit", (code) => (code === 0 ? resolve(result as T) : reject(new Error(`${name} exited with ${code}`))))
  })

export const median = (values: ReadonlyArray<number>): number => values.toSorted((a, b) => a - b)[values.length >> 1]!

/** On a shared machine noise only ever adds time, so the least is the steadiest estimate of a cost. */
export const least = (values: ReadonlyArray<number>): number => Math.min(...values)

/** Measures the contenders in turn, several times over, so that drift in the machine hits them all alike. */
export const compare = async <K extends string>(
  contenders: ReadonlyArray<K>,
  measure: (contender: K) => Promise<number>,
  rounds = 3,
  pick = median
): Promise<Record<K, number>> => {
  const samples = contenders.map((): Array<number> => [])
  for (let round = 0; round < rounds; round++) {
    for (const [index, contender] of contenders.entries()) samples[index]!.push(await measure(contender))
  }
  return Object.fromEntries(contenders.map((name, index) => [name, pick(samples[index]!)])) as Record<K, number>
}

export interface Paired {
  readonly base: number
  readonly other: number
  readonly ratio: number
}

/**
 * A machine's speed drifts by more than two close contenders differ. So they take turns in short slices, and the
 * ratio is the median over neighbouring slices. The first 20 pairs only warm up.
 */
export const paired = async (base: () => Promise<number>, other: () => Promise<number>): Promise<Paired> => {
  const pairs: Array<[number, number]> = []
  for (let pair = 0; pair < 90; pair++) pairs.push([await base(), await other()])
  const middle = (of: (pair: [number, number]) => number) => median(pairs.slice(20).map(of))
  return { base: middle(([a]) => a), other: middle(([, b]) => b), ratio: middle(([a, b]) => b / a) }
}

/** Makes `calls` calls from each of `callers` concurrent loops. */
export type Batch = (callers: number, calls: number) => Promise<unknown>

/** Nanoseconds a call, over one batch. */
export const timeBatch = async (batch: Batch, callers: number, calls: number): Promise<number> => {
  const start = performance.now()
  await batch(callers, calls)
  return ((performance.now() - start) * 1e6) / (calls * callers)
}

/** The quickest of seven timed batches of about 100 ms, after half a second of warming up. */
export const nanosPerCall = async (batch: Batch, callers: number): Promise<number> => {
  const time = (calls: number): Promise<number> => timeBatch(batch, callers, calls)
  let calls = Math.ceil(1000 / callers)
  for (const until = performance.now() + 500; performance.now() < until;) {
    calls = Math.max(2, Math.ceil(1e8 / (await time(calls)) / callers))
  }
  const samples: Array<number> = []
  for (let round = 0; round < 7; round++) samples.push(await time(calls))
  return least(samples)
}

export const table = (
  title: string,
  header: ReadonlyArray<string>,
  rows: ReadonlyArray<ReadonlyArray<string>>
): void => {
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)))
  const line = (row: ReadonlyArray<string>): string =>
    `| ${widths.map((width, column) => (row[column] ?? "").padEnd(width)).join(" | ")} |`
  console.log(`\n${title}\n\n${[header, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n")}`)
}

export const whole = (value: number): string => Math.round(value).toLocaleString("en-US")

/** A measured ratio beside the least that it should be. */
export const against = (ratio: number, target?: number): string =>
  `${ratio.toFixed(2)}x${target === undefined ? "" : ` (target ${target}x: ${ratio >= target ? "met" : "MISSED"})`}`
