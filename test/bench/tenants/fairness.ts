// Runs tenants against one policy in virtual time, and holds what each got against its max-min fair share.
import { Clock, Context, Effect, References, Scheduler, Scope } from "effect"
import type { Options } from "../../../src/Options.ts"
import { Balancer, Policy, Tenant } from "../../../src/index.ts"
import { VirtualTime } from "../../../src/testing/internal/simulation/VirtualTime.ts"
import { seededRandom } from "../dependency.ts"

/** Tenants that are alike. Calls arrive at random, and last from half to one and a half times `millis`. */
export interface Group {
  readonly count: number
  /** What each asks for, as a part of the whole capacity. */
  readonly demand: number
  readonly millis?: number
  readonly cost?: number
  readonly weight?: number
  /** Each call has a tenant that was never seen before. They count as one here. */
  readonly isInvented?: boolean
}

export interface Row {
  readonly name: string
  readonly policy: Options
  readonly groups: ReadonlyArray<Group>
  readonly seconds: number
  /** Makes the policy a balancer over this many endpoints. */
  readonly endpoints?: number
}

export interface Fairness {
  /** Jain's index of what each tenant got, divided by its fair share. */
  readonly index: number
  /** The part of their calls that was served, for the tenants that ask for less than their share. */
  readonly quietServed: number | undefined
  readonly capacityUsed: number
  /** The part of the capacity that each group got. */
  readonly parts: ReadonlyArray<number>
}

/** The first quarter of a run is left out: until then nobody can tell the busy from the quiet. */
const WARM_UP = 0.25

/** For each unit of weight, the most that a tenant is due. */
const fairLevel = (tenants: ReadonlyArray<{ asked: number; weight: number }>, capacity: number): number => {
  let weights = tenants.reduce((sum, { weight }) => sum + weight, 0)
  for (const { asked, weight } of tenants.toSorted((a, b) => a.asked / a.weight - b.asked / b.weight)) {
    if (asked / weight > capacity / weights) return capacity / weights
    capacity -= asked
    weights -= weight
  }
  return Infinity
}

const sum = (values: ReadonlyArray<number>) => values.reduce((a, b) => a + b, 0)

export const runRow = ({ endpoints, groups, policy, seconds }: Row, { hasTenants = true, seed = 1 } = {}): Fairness => {
  const time = new VirtualTime()
  const random = seededRandom(seed)
  const scope = Scope.makeUnsafe()
  const context = Context.make(Clock.Clock, time).pipe(
    Context.add(Scheduler.Scheduler, time),
    Context.add(References.MinimumLogLevel, "None")
  )
  const fork = <A, E>(effect: Effect.Effect<A, E>) => Effect.runForkWith(context)(effect, { scheduler: time })
  const names = Array.from({ length: endpoints ?? 0 }, (_, index) => `endpoint ${index}`)
  const building = fork(
    Scope.provide(
      endpoints === undefined
        ? Effect.map(Policy.make("shared", policy), (made) => made.protect)
        : Effect.map(
            Balancer.make("shared", policy, { endpoints: names }),
            (made) => (work, call) => made.protect(() => work, call)
          ),
      scope
    )
  )
  time.flush()
  const protect = Effect.runSync(building.pollUnsafe())

  // In each millisecond: slots, or calls, or cost.
  const { bulkhead, rateLimit } = policy
  const capacity = (endpoints ?? 1) * (bulkhead?.maxConcurrent ?? (rateLimit.maxCost ?? rateLimit.limit) / 1000)
  const [from, until] = [seconds * 1000 * WARM_UP, seconds * 1000]
  const overlap = (start: number, end: number) => Math.max(0, Math.min(end, until) - Math.max(start, from))
  let invented = 0

  const byGroup = groups.map(({ cost, count, demand, isInvented, millis = 20, weight = 1 }, group) =>
    Array.from({ length: count }, (_, member) => {
      const tenant = { asked: 0, got: 0, calls: 0, served: 0, weight, demand }
      const meanGap = (bulkhead ? millis : (cost ?? 1)) / (demand * capacity)
      const next = () => {
        const at = time.now - meanGap * Math.log(1 - random())
        if (at < until) time.at(at, arrive)
      }
      const arrive = () => {
        const length = millis * (0.5 + random())
        const counts = Number(time.now >= from)
        const amount = () => (bulkhead ? overlap(time.now, time.now + length) : counts * (cost ?? 1))
        tenant.calls += counts
        tenant.asked += amount()
        const work = Effect.suspend(() => {
          tenant.served += counts
          tenant.got += amount()
          return Effect.sleep(length)
        })
        const id = isInvented ? `invented ${invented++}` : `${group} ${member}`
        fork(Tenant.with(protect(work, { cost }), hasTenants ? id : undefined, { weight }))
        next()
      }
      next()
      return tenant
    })
  )
  while (time.step());

  const tenants = byGroup.flat().filter(({ asked }) => asked > 0)
  const whole = capacity * (until - from)
  const level = fairLevel(tenants, whole)
  const ratios = tenants.map(({ asked, got, weight }) => got / Math.min(asked, level * weight))
  const quiet = tenants.filter(({ demand, weight }) => demand * whole < level * weight)
  return {
    index: sum(ratios) ** 2 / (ratios.length * sum(ratios.map((ratio) => ratio ** 2))),
    quietServed: quiet.length === 0 ? undefined : sum(quiet.map((t) => t.served)) / sum(quiet.map((t) => t.calls)),
    capacityUsed: sum(tenants.map(({ got }) => got)) / whole,
    parts: byGroup.map((group) => sum(group.map(({ got }) => got)) / whole)
  }
}
