import type { SrvRecord } from "node:dns"
import { lookup, Resolver } from "node:dns/promises"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"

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
  asking?: Fiber.Fiber<unknown>
}

/** Each fails if it finds nothing, and logs that. */
interface Lookup {
  addresses(name: string): Effect.Effect<ReadonlyArray<Found>, Error>
  services(name: string): Effect.Effect<ReadonlyArray<Found>, Error>
}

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

export const openLookup = (servers: ReadonlyArray<string> | undefined): Effect.Effect<Lookup, never, Scope.Scope> =>
  Effect.gen(function* () {
    const resolver = new Resolver(QUERY_LIMITS)
    if (servers !== undefined) resolver.setServers(servers)
    yield* Effect.addFinalizer(() => Effect.sync(() => resolver.cancel()))

    const failing = new Set<string>()
    /** A name's trouble gets two lines in the log, however long it lasts. */
    const logged = <A>(
      name: string,
      find: Effect.Effect<A, Error>,
      outcome = "its last list stays"
    ): Effect.Effect<A, Error> => {
      const subject = `The look-up of ${JSON.stringify(name)}`
      return find.pipe(
        Effect.tapError(({ message }) => {
          if (failing.has(name)) return Effect.void
          failing.add(name)
          return Effect.logWarning(`${subject} failed, so ${outcome}: ${message}`)
        }),
        Effect.tap(() => (failing.delete(name) ? Effect.logInfo(`${subject} works again`) : Effect.void))
      )
    }

    // IPv6 only where there is no IPv4, or a server that has both would count as two.
    const fromServers = async (name: string): Promise<ReadonlyArray<string>> => {
      const addresses = await resolver.resolve4(name).catch(noneIfAbsent)
      return addresses.length > 0 ? addresses : resolver.resolve6(name).catch(noneIfAbsent)
    }
    // Unlike a resolver, this knows the hosts file and the search domains, so a short name works in a cluster.
    const fromSystem = async (name: string): Promise<ReadonlyArray<string>> => {
      const all = await lookup(name, { all: true })
      const family = Math.min(...all.map(({ family }) => family))
      return all.filter((each) => each.family === family).map(({ address }) => address)
    }

    const addresses = (name: string): Effect.Effect<ReadonlyArray<Found>, Error> =>
      attempt(async () => {
        const found = await (servers === undefined ? fromSystem(name) : fromServers(name))
        return [...new Set(found)].map((address) => ({ address, tier: 1, weight: 1 }))
      })

    const scope = yield* Effect.scope
    let targets = new Map<string, Target>()

    /** A target whose look-up fails keeps its last addresses. One that has none any more loses them. */
    const refresh = (name: string, target: Target): Effect.Effect<unknown> => {
      const find = attempt(async () => (target.addresses = [...new Set(await fromServers(name))]))
      const asked = Effect.ignore(logged(name, unlessEmpty(find), "the other targets are followed"))
      const isAsking = target.asking !== undefined && target.asking.pollUnsafe() === undefined
      const asking = isAsking ? Effect.succeed(target.asking!) : Effect.forkIn(asked, scope)
      return Effect.flatMap(asking, (fiber) => Effect.timeoutOption(Fiber.await((target.asking = fiber)), TARGET_WAIT))
    }

    const locate = Effect.fnUntraced(function* (name: string, records: ReadonlyArray<SrvRecord>) {
      targets = new Map(records.map((record) => [record.name, targets.get(record.name) ?? { addresses: [] }]))
      for (const each of failing) if (each !== name && !targets.has(each)) failing.delete(each)
      yield* Effect.forEach(targets, (entry) => refresh(...entry), { concurrency: "unbounded" })
      return records.flatMap(({ name: target, port, priority, weight }) => {
        const { addresses } = targets.get(target)!
        // The weight is the target's, however many addresses it has.
        const share = Math.max(LEAST_WEIGHT, (weight || WEIGHT_OF_ZERO) / addresses.length)
        return addresses.map((address) => ({ address, port, tier: priority + 1, weight: share }))
      })
    })

    const services = (name: string): Effect.Effect<ReadonlyArray<Found>, Error> =>
      Effect.flatMap(
        attempt(() => resolver.resolveSrv(name)),
        (records) => {
          // A lone record whose target is "." says that the service is decidedly not offered.
          if (records.length === 1 && records[0]!.name === "") return Effect.succeed([])
          return unlessEmpty(
            locate(
              name,
              records.filter((record) => record.name !== "" && record.port > 0)
            )
          )
        }
      )

    return {
      addresses: (name) => logged(name, unlessEmpty(addresses(name))),
      services: (name) => logged(name, services(name))
    }
  })
