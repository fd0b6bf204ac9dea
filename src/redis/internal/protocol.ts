/** What an instance and the script say to each other. Only the stored state has to suit other releases. */
import { Boolean, Finite, Literals, optional, Record, String, Struct } from "effect/Schema"

/** In slots, or in millionths of the rate. */
export interface Ask {
  readonly ceiling: number
  readonly wants: number
  /** As last granted. */
  readonly share: number
  /** The share, or more while calls from a larger one are still running. */
  readonly holds: number
  /** How much its calls take up, waiting ones included. */
  readonly uses: number
}

/** About a rate limit with a `burst`. Tokens are counted in millionths of that. */
export interface Tokens {
  /** Those that no longer fit in this instance's share. */
  readonly returned: number
  /** The milliseconds that an empty bucket takes to fill. */
  readonly fillTime: number
}

/** What is in this instance's window, in millionths of the limit, by the step of time in which it stops counting. */
export interface Spending {
  /** When the first step begins, by Redis's clock. */
  readonly from: number
  readonly step: number
  readonly amounts: ReadonlyArray<number>
}

export interface TrialResults {
  readonly calls: number
  readonly failures: number
  readonly slow: number
}

export interface CircuitReport {
  readonly order: Order
  /** The round that the rest of the report is about. */
  readonly round: number
  readonly tripped: boolean
  readonly wantsTrials: boolean
  /** Since the last report. */
  readonly results: TrialResults
  readonly quorumPercent: number
  /** The size of the first round. It halves after each round that fails, down to `fewestTrials`. */
  readonly trialCalls: number
  readonly fewestTrials: number
  /** A round ends as soon as the trials still to come could not change its verdict. */
  readonly judgesEarly: boolean
  readonly hasSlowCall: boolean
  readonly trialTimeout: number
  readonly failurePercent: number
  readonly slowPercent: number
  readonly openBase: number
  readonly openMax: number
}

export interface Request {
  readonly id: string
  readonly sequence: number
  readonly interval: number
  readonly lease: number
  /** When Redis made the state that this instance last had its shares from, or 0. */
  readonly stateCreatedAt: number
  readonly instances: number
  readonly leaving: boolean
  /** Attempts in 1,000 seconds at this instance's peak, for `Sizing.advise`. */
  readonly attempts: number
  /** The shared limits as configured here, by name. */
  readonly ceilings: Readonly<Record<string, number>>
  readonly slots?: Ask | undefined
  readonly rate?: Ask | undefined
  readonly tokens?: Tokens | undefined
  readonly spent?: Spending | undefined
  readonly circuit?: CircuitReport | undefined
}

const Grant = Struct({
  share: Finite,
  /** What the share will be once the others have let go. */
  fair: Finite,
  /** What is being divided: the highest ceiling in the fleet, or the rate less what former members have spent. */
  ceiling: Finite,
  /** Held by nobody. */
  free: Finite,
  /** There is not even one each for those who want more. */
  crowded: Boolean
})

const Order = Struct({
  at: Finite,
  mode: Literals(["Open", "Closed", "Reset"]),
  endsAt: optional(Finite),
  reason: optional(String)
})

/** Sums over the other members that report them, which release 0.1.0 does not. */
const Others = Struct({ members: Finite, slots: Finite, rate: Finite, attempts: Finite })

const CircuitNews = Struct({ order: Order, round: Finite, open: Boolean, openFor: Finite, places: Finite })

export const Reply = Struct({
  now: Finite,
  stateCreatedAt: Finite,
  instances: Finite,
  /** The state is new and does not know yet which shares are in use, so none moves. */
  rebuilding: Boolean,
  unreadable: Boolean,
  others: Others,
  ceilings: Record(String, Struct({ lowest: Finite, highest: Finite })),
  slots: optional(Grant),
  rate: optional(Grant),
  /** Those that come with a larger share of a bucket. */
  tokens: optional(Finite),
  circuit: optional(CircuitNews)
})

export type Grant = typeof Grant.Type
export type Order = typeof Order.Type
export type CircuitNews = typeof CircuitNews.Type
export type Reply = typeof Reply.Type

const FORMAT = "v1"

/** The braces put a policy's keys in one cluster slot. The name is escaped so that it cannot close them. */
export const keysOf = (prefix: string, policy: string): ReadonlyArray<string> => {
  const name = policy.replace(/[^\w.-]/g, (unit) => `%${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
  return ["state", "leases", "order"].map((part) => `${prefix}:${FORMAT}:{${name}}:${part}`)
}
