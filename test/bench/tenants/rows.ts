import type { Options } from "../../../src/Options.ts"
import type { Group, Row } from "./fairness.ts"

/** Each serves 500 calls a second, if calls take 20 ms. */
export const SUPPLIES = {
  "10 slots": { bulkhead: { maxConcurrent: 10 } },
  "10 slots, queue": { bulkhead: { maxConcurrent: 10, maxQueue: 20 } },
  rate: { rateLimit: { limit: 500 } },
  "rate, burst": { rateLimit: { limit: 500, burst: 50 } },
  "rate, queue": { rateLimit: { limit: 500, maxWait: "200 millis" } }
} satisfies Record<string, Options>

/** Noisy tenants ask for 1.5 and 4.5 times an equal share, and a fifth of all tenants for half of one. */
const crowd = (count: number): Array<Group> => [
  { count: count * 0.4, demand: 1.5 / count },
  { count: count * 0.4, demand: 4.5 / count },
  { count: count * 0.2, demand: 0.5 / count }
]

export const CROWDS = {
  "one alone": [{ count: 1, demand: 3 }],
  "one noisy, one quiet": [
    { count: 1, demand: 4 },
    { count: 1, demand: 0.1 }
  ],
  "two noisy, unequally": [
    { count: 1, demand: 4 },
    { count: 1, demand: 0.8 }
  ],
  "weights of 3 and 1": [
    { count: 1, demand: 2, weight: 3 },
    { count: 1, demand: 2 }
  ],
  "10 tenants": crowd(10),
  "100 tenants": crowd(100),
  "a flood of invented ones": [
    { count: 1, demand: 3, isInvented: true },
    { count: 2, demand: 0.1 }
  ]
} satisfies Record<string, Array<Group>>

const lengths = (count: number, long: number): Array<Group> => [
  { count, demand: 1.5 / count, millis: 20 },
  { count, demand: 1.5 / count, millis: long },
  { count: 1, demand: 0.2 / count, millis: 20 }
]

const slowCalls: Array<Group> = [
  { count: 3, demand: 2, millis: 10_000 },
  { count: 1, demand: 0.1, millis: 10_000 }
]

const onEach = (name: string, groups: Array<Group>, seconds: number, kind = ""): Array<Row> =>
  Object.entries(SUPPLIES)
    .filter(([supply]) => supply.includes(kind))
    .map(([supply, policy]) => ({ name: `${supply}: ${name}`, policy, groups, seconds }))

export const ROWS: ReadonlyArray<Row> = [
  ...Object.entries(CROWDS).flatMap(([name, groups]) => onEach(name, groups, 20)),
  ...onEach("calls of 20 ms and 2 s", lengths(1, 2000), 60, "slots"),
  ...onEach("40 tenants, 20 ms and 1 s", lengths(20, 1000), 80, "slots"),
  ...onEach("every call 10 s", slowCalls, 8000, "slots"),
  {
    name: "10 slots, queue: every call 10 s, and a maxWait to match",
    policy: { bulkhead: { maxConcurrent: 10, maxQueue: 20, maxWait: "10 seconds" } },
    groups: slowCalls,
    seconds: 8000
  },
  ...[0, 200].map((maxWait) => ({
    name: `cost${maxWait ? ", queue" : ""}: calls of 10 and 200`,
    policy: { rateLimit: { limit: 10_000, maxCost: 10_000, maxWait } },
    groups: [
      { count: 1, demand: 1.5, cost: 10 },
      { count: 1, demand: 1.5, cost: 200 },
      { count: 1, demand: 0.1, cost: 50 }
    ],
    seconds: 30
  })),
  ...[0, 5].map((maxQueue) => ({
    name: `balancer${maxQueue ? ", queue" : ""}: 10 tenants`,
    policy: { bulkhead: { maxConcurrent: 5, maxQueue } },
    endpoints: 2,
    groups: crowd(10),
    seconds: 20
  }))
]

/** Each makes over half a million calls. */
export const LONG_ROWS: ReadonlyArray<Row> = onEach("10,000 tenants", crowd(10_000), 600)

export const targetsFor = ({ policy: { bulkhead, rateLimit } }: Row) => {
  const hasQueue = Boolean(bulkhead?.maxQueue ?? rateLimit?.maxWait)
  return { index: 0.95, quietServed: hasQueue ? 0.98 : 0.95, capacityUsed: bulkhead && !hasQueue ? 0.8 : 0.95 }
}
