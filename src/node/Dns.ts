/** A balancer's endpoints from DNS, as for a headless Kubernetes Service. */
import { isIP } from "node:net"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import type { Described } from "../Balancer.ts"
import type { Address } from "../http/ResilientClient.ts"
import { decodeOrThrow, FinitePositiveDuration, leaf, optional, Struct, withDefault } from "../internal/kit.ts"
import { type Found, openLookup } from "./internal/dns/lookup.ts"

/** What to look up, and how often. */
export interface Options {
  /** The full name of SRV records, such as `_http._tcp.search.default.svc.cluster.local`. Default: use A records. */
  readonly srv?: string | undefined
  /** The time between look-ups. Default: 5 s. */
  readonly every?: Duration.Input | undefined
  /** Name servers, each an address with or without a port. Default: the system's. */
  readonly servers?: ReadonlyArray<string> | undefined
}

const isHttpUrl = (input: unknown): boolean =>
  Predicate.isString(input) && /^https?:\/\/[^@?#]+$/i.test(input) && URL.canParse(input)

const isServer = (input: unknown): boolean =>
  Predicate.isString(input) && (isIP(input) !== 0 || isIP(input.replace(/^\[?(.*?)\]?:[1-9]\d{0,4}$/, "$1")) !== 0)

const OptionsSchema = Struct({
  url: leaf<string>({ kind: "code" }, 'a base URL such as "http://search.internal:8080"', isHttpUrl),
  srv: optional(leaf<string>({ kind: "code" }, "a DNS name", (input) => Predicate.isString(input) && input !== "")),
  every: withDefault(FinitePositiveDuration, "5 seconds"),
  servers: optional(
    leaf<ReadonlyArray<string>>(
      { kind: "code" },
      'a list of addresses, such as ["10.0.0.2:53"]',
      (input) => Array.isArray(input) && input.length > 0 && input.every(isServer)
    )
  )
})

/** Milliseconds. A balancer with no endpoints refuses every call, so the first list is not left to wait for `every`. */
const UNTIL_FIRST_LIST = 500

/**
 * The addresses behind `url`, as a new list whenever they change. A look-up that fails or finds nothing is logged, and
 * leaves the last list in place. It uses IPv4 addresses, or IPv6 where there are none. An SRV record gives its endpoint
 * a port, a weight, and as its tier the priority plus 1. Through `NodeTransport`, requests keep the name as their `Host`
 * and TLS server name. Bad options throw `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Balancer } from "effect-resilience"
 * import { Dns } from "effect-resilience/node"
 *
 * class Search extends Balancer.Service<Search>()(
 *   "search",
 *   { retry: {}, timeout: "1 second" },
 *   { endpoints: Dns.endpoints("http://search.default.svc.cluster.local:8080") }
 * ) {}
 * ```
 */
export const endpoints = (url: string, options: Options = {}): Stream.Stream<ReadonlyArray<Described<Address>>> => {
  const { every, servers, srv } = decodeOrThrow("Dns.endpoints", OptionsSchema, { ...options, url })
  const named = new URL(url)
  const name = named.hostname.replace(/^\[|\]$/g, "")
  const lists = Effect.map(openLookup(name, { servers, srv }), (find) => {
    const first = Effect.retry(find, Schedule.spaced(Math.min(every, UNTIL_FIRST_LIST)))
    const later = Effect.delay(Effect.retry(find, Schedule.spaced(every)), every)
    return Stream.concat(Stream.fromEffect(Effect.orDie(first)), Stream.fromEffectRepeat(Effect.orDie(later)))
  })
  return Stream.unwrap(lists).pipe(
    Stream.map((found) => describe(found, named)),
    Stream.changesWith((a, b) => JSON.stringify(a) === JSON.stringify(b))
  )
}

/** The most that a balancer takes. */
const MOST_WEIGHT = 1_000_000

/** Sorted, and each address once, so that a server's shuffling of its records is no change. */
const describe = (found: ReadonlyArray<Found>, named: URL): ReadonlyArray<Described<Address>> => {
  const entries = found.map(({ address, port = named.port, tier, weight }) => {
    const name = `${isIP(address) === 6 ? `[${address}]` : address}${port === "" ? "" : `:${port}`}`
    return { endpoint: { url: `${named.protocol}//${name}${named.pathname}`, host: named.host }, name, tier, weight }
  })
  entries.sort((a, b) => a.name.localeCompare(b.name) || a.tier - b.tier || a.weight - b.weight)
  const merged: typeof entries = []
  for (const entry of entries) {
    const last = merged.at(-1)
    if (last?.name !== entry.name) merged.push(entry)
    // Two targets at one address send it the calls of both.
    else if (last.tier === entry.tier) last.weight = Math.min(last.weight + entry.weight, MOST_WEIGHT)
  }
  return merged
}
