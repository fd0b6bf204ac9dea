// The incidents. Each changes a healthy dependency for a while, and is scored on the calls that begin in that time.
import type { Conditions, Dependency, Kind, Replica } from "../../../src/testing/Scenario.ts"

/** Every contender gets these two numbers in every incident. The slots are twice what the busiest traffic fills. */
export const MAX_CONCURRENT = 100
export const TIMEOUT = 500

export interface Row {
  readonly name: string
  /** Calls a second, over all instances. */
  readonly rate: number
  readonly instances: number
  readonly seconds: number
  readonly change: Partial<Dependency>
  /** What the dependency takes when it is well, in milliseconds. */
  readonly median: number
  /** Default: three times the median. */
  readonly p99?: number
  readonly seed: number
  /** Calls beside the usual ones. */
  readonly kinds?: ReadonlyArray<Kind>
  /** We balance over these, and the other contenders take them in turn. */
  readonly replicas?: ReadonlyArray<Replica>
  /** The incident begins with the first call, so nothing has been learnt before it. */
  readonly isCold?: boolean
}

/** Quiet traffic needs longer, or chance would decide the comparison. */
const secondsFor = (rate: number): number => (rate > 1000 ? 15 : Math.min(600, Math.max(30, Math.round(3000 / rate))))

export const about = (median: number) => ({ p50: median, p99: 3 * median })

export const row = (kind: string, change: Row["change"], own: Partial<Omit<Row, "name" | "change">> = {}): Row => {
  const { rate = 200, instances = 1, seconds = secondsFor(rate), median = 20, seed = 1 } = own
  const name = `${kind}, ${rate}/s${instances > 1 ? `, ${instances} instances` : ""}`
  return { ...own, name, rate, instances, seconds, change, median, seed }
}

/** When the incident begins and ends, and when the calls stop. Before and after it there are enough to judge by. */
export const timesOf = ({ isCold, rate, seconds }: Row) => {
  const timeFor = (calls: number) => (calls * 1000) / rate
  const from = isCold ? 0 : Math.max(5000, timeFor(100))
  const until = from + seconds * 1000
  return { from, until, duration: until + (rate > 1000 ? 10_000 : Math.max(20_000, timeFor(200))) }
}

export const healthy = ({ median, p99 = 3 * median }: Row) => ({ latency: { p50: median, p99 }, workers: 200 })

export const conditionsOf = (row: Row): Conditions => {
  const { change, instances, kinds, rate, replicas, seed } = row
  const { duration, from, until } = timesOf(row)
  return {
    duration,
    interval: duration,
    seed,
    traffic: { rate, instances },
    kinds,
    replicas,
    dependency: healthy(row),
    phases: [{ ...change, name: "incident", from, until }]
  }
}

export const isOutage = ({ change }: Row): boolean => change.state !== undefined

export const isWell = ({ change, replicas = [] }: Row): boolean =>
  Object.keys(change).length === 0 && replicas.every(({ phases }) => phases === undefined)

/** Whether sending less could make more calls succeed. */
export const dependsOnLoad = ({ change }: Row): boolean =>
  (change.workers ?? change.contention ?? change.quota) !== undefined

/** Whether the hung calls, each held until its timeout, would fill an instance's bulkhead by themselves. */
export const hangsFillSlots = ({ change, instances, median, rate }: Row): boolean => {
  const share = (change.hangPercent ?? 0) / 100
  const inFlight = ((rate / instances) * (share * TIMEOUT + (1 - share) * median)) / 1000
  // Arrivals are random, so the peaks are about two standard deviations above the mean.
  return share > 0 && inFlight + 2 * Math.sqrt(inFlight) >= MAX_CONCURRENT
}

const fails = (errorPercent: number, own?: Partial<Row>) => row(`fails ${errorPercent}%`, { errorPercent }, own)
const hangs = (hangPercent: number, own?: Partial<Row>) => row(`hangs ${hangPercent}%`, { hangPercent }, own)
const answers503 = (errorPercent: number, own?: Partial<Row>) =>
  row(`503 on ${errorPercent}% at any load`, { errorPercent, errorStatus: 503 }, own)

const FLEET = { instances: 12 }
const BUSY = { rate: 500 }
const aloneAndInFleet = (kind: string, change: Row["change"], own: Partial<Row> = BUSY) => [
  row(kind, change, own),
  row(kind, change, { ...own, ...FLEET })
]

const shedding = { workers: 4, maxQueue: 0 }
const quota = { limit: 150, per: 1000 }
const thrashing = { contention: { above: 6 } }

export const rows: ReadonlyArray<Row> = [
  ...[10, 35, 40, 60, 75, 90].map((percent) => fails(percent)),
  ...[2, 20, 2000].flatMap((rate) => [10, 50, 90].map((percent) => fails(percent, { rate }))),
  ...[10, 50, 90].map((percent) => fails(percent, FLEET)),
  ...[10, 40, 80].map((percent) => hangs(percent)),
  hangs(40, { rate: 2 }),
  hangs(40, { rate: 2000 }),
  hangs(40, FLEET),
  answers503(10),
  answers503(40),
  answers503(70),
  answers503(40, FLEET),
  ...aloneAndInFleet("sheds", shedding),
  ...aloneAndInFleet("sheds at 4 ms a refusal", { ...shedding, refusalCost: 4 }),
  row("sheds with plain errors", { ...shedding, refusalStatus: 500 }, BUSY),
  row("sheds beyond a queue of 20", { ...shedding, maxQueue: 20 }, BUSY),
  ...aloneAndInFleet("quota of 150/s", { quota }),
  row("quota of 150/s with Retry-After", { quota, retryAfter: 1000 }, BUSY),
  row("quota of 10/s", { quota: { limit: 10, per: 1000 } }, { rate: 20 }),
  ...aloneAndInFleet("brown-out to 5 workers", { workers: 5 }),
  ...aloneAndInFleet("brown-out to 10 workers of 80 ms", { workers: 10, latency: about(80) }),
  row("brown-out to 2 workers of 50 ms", { workers: 2, latency: about(50) }, BUSY),
  row("brown-out to 1 worker of 100 ms", { workers: 1, latency: about(100) }, { rate: 20 }),
  ...aloneAndInFleet("thrashes above 6", thrashing),
  row("thrashes above 20", { contention: { above: 20 } }, { rate: 2000 }),
  ...aloneAndInFleet("mixed: brown-out, fails 30%", { workers: 8, errorPercent: 30 }),
  row("mixed: fails 20%, hangs 20%", { errorPercent: 20, hangPercent: 20 }),
  row("mixed: sheds, hangs 10%", { ...shedding, hangPercent: 10 }, BUSY),
  row("mixed: quota, fails 30%", { quota, errorPercent: 30 }, BUSY),
  row("mixed: thrashes, 503 on 20%", { ...thrashing, errorPercent: 20, errorStatus: 503 }, BUSY),
  ...(["down", "hung"] as const).flatMap((state) => [
    ...aloneAndInFleet(`outage: ${state} for 30 s`, { state }, {}),
    ...aloneAndInFleet(`outage: ${state} for 10 min`, { state }, { rate: 100, seconds: 600 })
  ]),
  row("outage: down for 10 min", { state: "down" }, { rate: 2 })
]
