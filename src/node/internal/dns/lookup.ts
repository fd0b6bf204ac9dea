import { lookup, Resolver } from "node:dns/promises"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import type { Options } from "../../Dns.ts"

/** One place that a name stands for. */
export interface Found {
  readonly address: string
  readonly port?: number
  readonly tier: number
  readonly weight: number
}

/** A name that an SRV record points to. */
interface Target {
  addresses: ReadonlyArray<string>
  /** If the look-up fails, the target keeps its last addresses. One that has none any more loses them. */
  readonly refresh: Effect.Effect<void>
}

/** It fails if it finds nothing, and logs that. */
type Lookup = Effect.Effect<ReadonlyArray<Found>, Error>

const QUERY_LIMITS = { timeout: 2000, tries: 2 }
/** Milliseconds. A list does not wait longer for one target, whose answer goes into the next. */
const TARGET_WAIT = 500
/** RFC 2782 gives a weight of 0 a very small share beside others. Where all are 0, they share equally. */
const WEIGHT_OF_ZERO = 0.1
/** The least that a balancer takes. */
const LEAST_WEIGHT = 0.001

/** The server answered, and has no such record. Any other error says nothing about the name. */
const noneIfAbsent = (error: NodeJS.ErrnoException): Array<never> => {
  if (error.code === "ENODATA" || error.code === "ENOTFOUND") return []
  throw error
}

const attempt = <A>(query: () => Promise<A>): Effect.Effect<A, Error> =>
  Effect.tryPromise({ try: query, catch: (error) => error as Error })

const unlessEmpty = <A>(found: Effect.Effect<ReadonlyArray<A>, Error>): Effect.Effect<ReadonlyArray<A>, Error> =>
  Effect.filterOrFail(
    found,
    ({ length }) => length > 0,
    () => new Error("the name has no addresses")
  )

/** Its trouble gets two lines in the log, however often it is run and however long that lasts. */
const logged = <A>(name: string, find: Effect.Effect<A, Error>, outcome: string): Effect.Effect<A, Error> => {
  const subject = `The look-up of ${JSON.stringify(name)}`
  let isFailing = false
  const note = (fails: boolean, line: Effect.Effect<void>): Effect.Effect<void> => {
    const isNews = fails !== isFailing
    isFailing = fails
    return isNews ? line : Effect.void
  }
  return find.pipe(
    Effect.tapError(({ message }) => note(true, Effect.logWarning(`${subject} failed, so ${outcome}: ${message}`))),
    Effect.tap(() => note(false, Effect.logInfo(`${subject} works again`)))
  )
}

/** IPv6 only where there is no IPv4, or a server that has both would count as two. */
const fromServers = async (name: string, resolver: Resolver): Promise<ReadonlyArray<string>> => {
  const addresses = await resolver.resolve4(name).catch(noneIfAbsent)
  return addresses.length > 0 ? addresses : resolver.resolve6(name).catch(noneIfAbsent)
}

/** Unlike a resolver, this knows the hosts file and the search domains, so a short name works in a cluster. */
const fromSystem = async (name: string): Promise<ReadonlyArray<string>> => {
  const all = await lookup(name, { all: true })
  const family = Math.min(...all.map(({ family }) => family))
  return all.filter((each) => each.family === family).map(({ address }) => address)
}

const addressesOf = (name: string, resolver: Resolver | undefined): Effect.Effect<ReadonlyArray<string>, Error> =>
  attempt(async () => [...new Set(await (resolver ? fromServers(name, resolver) : fromSystem(name)))])

const targetOf = (name: string, resolver: Resolver): Target => {
  const find = Effect.map(addressesOf(name, resolver), (addresses) => (target.addresses = addresses))
  const refresh = Effect.ignore(logged(name, unlessEmpty(find), "the other targets are followed"))
  const target: Target = { addresses: [], refresh }
  return target
}

const services = (name: string, resolver: Resolver, asking: FiberMap.FiberMap<string, void, never>): Lookup => {
  let targets = new Map<string, Target>()
  return Effect.gen(function* () {
    const all = yield* attempt(() => resolver.resolveSrv(name))
    // A lone record whose target is "." says that the service is decidedly not offered.
    if (all.length === 1 && all[0]!.name === "") return []
    const records = all.filter((record) => record.name !== "" && record.port > 0)
    targets = new Map(records.map(({ name }) => [name, targets.get(name) ?? targetOf(name, resolver)]))
    for (const [target, { refresh }] of targets) yield* FiberMap.run(asking, target, refresh, { onlyIfMissing: true })
    yield* Effect.timeoutOption(FiberMap.awaitEmpty(asking), TARGET_WAIT)
    const found = records.flatMap(({ name: target, port, priority, weight }) => {
      const { addresses } = targets.get(target)!
      // The weight is the target's, however many addresses it has.
      const share = Math.max(LEAST_WEIGHT, (weight || WEIGHT_OF_ZERO) / addresses.length)
      return addresses.map((address) => ({ address, port, tier: priority + 1, weight: share }))
    })
    return yield* unlessEmpty(Effect.succeed(found))
  })
}

export const openLookup = (
  name: string,
  { servers, srv }: Pick<Options, "servers" | "srv">
): Effect.Effect<Lookup, never, Scope.Scope> =>
  Effect.gen(function* () {
    const resolver = new Resolver(QUERY_LIMITS)
    if (servers !== undefined) resolver.setServers(servers)
    yield* Effect.addFinalizer(() => Effect.sync(() => resolver.cancel()))
    const find: Lookup =
      srv === undefined
        ? Effect.map(unlessEmpty(addressesOf(name, servers && resolver)), (all) =>
            all.map((address) => ({ address, tier: 1, weight: 1 }))
          )
        : services(srv, resolver, yield* FiberMap.make<string, void, never>())
    return logged(srv ?? name, find, "its last list stays")
  })
