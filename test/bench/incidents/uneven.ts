// Incidents in which calls differ, drawn at random. In two of five the dependency is well, and only the traffic is odd.
import type { Kind, Replica } from "../../../src/testing/Scenario.ts"
import { type Dice, dice, troubleOf } from "./generated.ts"
import { about, row, type Row, TIMEOUT, timesOf } from "./rows.ts"

interface Setting {
  readonly rate: number
  readonly median: number
}

const ALWAYS = { percent: 100 }

/** Each keeps a well dependency's calls in flight, retries included, far below the slots that every contender has. */
const oddKinds = ({ between, logBetween, oneOf }: Dice, { median, rate }: Setting): ReadonlyArray<Kind> => {
  const callers = (most: number, pause: number) => ({ count: between(1, most), pause })
  const quick = about(median / 2)
  const batch = between(5, 25)
  const streamFor = logBetween(2000, 20_000)
  return [
    { name: "poison", callers: callers(3, logBetween(20, 1000)), bad: ALWAYS, latency: quick },
    { name: "poison messages", callers: callers(5, logBetween(50, 1000)), bad: ALWAYS, wait: true },
    { name: "broken route", rate: Math.min(100, (rate * between(10, 200)) / 100), bad: ALWAYS, latency: quick },
    { name: "bad rows", callers: callers(1, 10), bad: { percent: between(2, 20), inARow: between(1, 15) } },
    { name: "heavy queries", rate: between(2, 50) / 10, latency: between(2 * TIMEOUT, 4 * TIMEOUT) },
    { name: "slow reports", rate: between(5, 20), latency: { p50: 0.5 * TIMEOUT, p99: 0.9 * TIMEOUT } },
    { name: "streams", callers: { count: between(3, 25), pause: 1000 }, streamFor },
    { name: "batches", rate: (batch * between(3, 10)) / 10, batch, bad: { percent: oneOf([0, 0, 10, 50]) } },
    { name: "not found", rate: Math.min(100, rate), bad: ALWAYS, errorStatus: 404, latency: about(1) },
    { name: "flaky writes", rate: between(10, 30), errorPercent: between(2, 10), idempotent: false }
  ]
}

/** What befalls one replica of several. */
const replicaTrouble = ({ between, oneOf }: Dice, { median }: Setting): [string, Row["change"]] =>
  oneOf<[string, Row["change"]]>([
    ["is down", { state: "down", errorStatus: 503 }],
    ["is hung", { state: "hung" }],
    ["is slow", { latency: about(median * between(3, 20)) }],
    ["fails", { errorPercent: between(20, 90) }],
    ["answers 401", { errorPercent: 100, errorStatus: 401, latency: 1 }]
  ])

const oneIncident = (random: Dice, index: number): Row => {
  const { between, chance, logBetween, oneOf } = random
  const isWell = chance(0.4)
  const replicas = index % 2 === 0 ? 0 : oneOf([2, 3, 5])
  const isOneReplica = !isWell && replicas > 0 && chance(0.5)
  const isAboutLoad = !isWell && !isOneReplica && chance(0.5)
  const isNearTimeout = !isAboutLoad && chance(0.2)
  const rate = isNearTimeout ? logBetween(5, 50) : logBetween(isAboutLoad ? 50 : 1, 300)
  const median = isNearTimeout ? between(0.55 * TIMEOUT, 0.8 * TIMEOUT) : logBetween(5, 80)
  const setting = { rate, median }

  const choices = oddKinds(random, { rate, median: Math.min(median, 80) })
  const kinds = [...new Set(Array.from({ length: between(1, 3) }, () => oneOf(choices)))]
  const isCold = chance(0.15)
  const own: Partial<Row> = {
    ...setting,
    ...(isNearTimeout && { p99: 0.96 * TIMEOUT }),
    // At least 200 usual calls, so that one of them is not a point.
    seconds: Math.max(30, Math.round(200 / rate)),
    instances: oneOf([1, 1, 4]),
    seed: index,
    isCold,
    kinds,
    ...(replicas > 0 && { replicas: Array.from({ length: replicas }, (_, at): Replica => ({ name: `r${at}` })) })
  }
  const traffic = [
    ...kinds.map(({ name }) => name),
    ...(isNearTimeout ? ["near the timeout"] : []),
    ...(isCold ? ["cold start"] : []),
    replicas > 0 ? `${replicas} replicas` : "one server"
  ].join(", ")
  const named = (trouble: string, change: Row["change"]) => row(`#${index} ${trouble}; ${traffic}`, change, own)

  if (isWell) {
    // The odd calls are the incident, so they begin with it.
    const incident = named("well", {})
    return { ...incident, kinds: kinds.map((kind) => ({ ...kind, from: timesOf(incident).from })) }
  }
  if (isOneReplica) {
    const [trouble, change] = replicaTrouble(random, setting)
    const incident = named(`one replica ${trouble}`, {})
    const { from, until } = timesOf(incident)
    return { ...incident, replicas: incident.replicas!.with(0, { name: "r0", phases: [{ ...change, from, until }] }) }
  }
  const { change, isOutage, name } = troubleOf(random, { isAboutLoad, median, rate: rate / Math.max(1, replicas) })
  if (!isOutage) return named(name, change)
  const state = oneOf(["down", "hung"] as const)
  return named(`outage: ${state}`, { state, errorStatus: oneOf([500, 503]) })
}

/** Every other one has a balancer. */
export const uneven = (count: number, seed: number): ReadonlyArray<Row> => {
  const random = dice(seed)
  return Array.from({ length: count }, (_, index) => oneIncident(random, index))
}
