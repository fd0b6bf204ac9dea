// The door on a model of Node's event loop, in virtual time.
import { describe, expect, it } from "vitest"
import { makeTenant } from "../../../src/internal/model/tenant.ts"
import { MOST_WAITING } from "../../../src/node/internal/shedding/Lane.ts"
import { LoopDoor } from "../../../src/node/internal/shedding/LoopDoor.ts"
import { seeded } from "../../support.ts"

const [NORMAL, CRITICAL] = [1, 3]

interface Request {
  at: number
  rank: number
  cpu: number
  tenant?: string
  outcome?: "served" | "refused" | "left"
  latency?: number
}

interface World {
  /** Each request comes on a connection of its own, of which one is accepted in a turn. */
  connects?: boolean
  /** Handlers wait for this long before they compute. */
  waitFirst?: number
  /** Other work takes this long in every turn. */
  background?: number
  /** Milliseconds to read and answer a request, or to accept a connection. */
  overhead?: number
  /** Callers give up after waiting for this long. */
  patience?: number
}

const poisson = ({ cpu, from = 0, load, until }: { cpu: number; load: number; from?: number; until: number }) => {
  const random = seeded(from + 1)
  const requests: Array<Request> = []
  for (let at = from; at < until; at -= (Math.log(1 - random()) * cpu) / load) {
    requests.push({ at, cpu, rank: random() < 0.1 ? CRITICAL : NORMAL })
  }
  return requests
}

const run = (
  requests: Array<Request>,
  { background = 0, connects = false, overhead = 0.05, patience, waitFirst = 0 }: World = {}
) => {
  let [now, idle, accepted, read, answered] = [0, 0, 0, 0, 0]
  let immediates: Array<() => void> = []
  let timers: Array<{ at: number; task: () => void }> = []
  const after = (millis: number, task: () => void) => void timers.push({ at: now + Math.max(1, millis), task })
  const afterReading = (task: () => void) => void immediates.push(task)
  const afterPromises = (task: () => void) => task()
  const door = new LoopDoor({ now: () => now, idleTime: () => idle, afterReading, afterPromises, after })
  const end = (request: Request, outcome: NonNullable<Request["outcome"]>) => {
    if (outcome === "served") now += request.cpu
    Object.assign(request, { outcome, latency: now - request.at })
    answered++
  }
  const start = (request: Request) =>
    waitFirst > 0 ? after(waitFirst, () => end(request, "served")) : end(request, "served")
  const wait = (request: Request) => {
    const leave = door.enqueue(request.rank, makeTenant(request.tenant), (isAdmitted) =>
      isAdmitted ? start(request) : end(request, "refused")
    )
    if (patience !== undefined) after(patience, () => request.outcome ?? (leave(), end(request, "left")))
  }

  while (answered < requests.length) {
    const due = timers.filter(({ at }) => at <= now)
    timers = timers.filter(({ at }) => at > now)
    for (const { task } of due) task()
    now += background + 0.005
    if (immediates.length === 0 && background === 0 && answered < requests.length) {
      const next = Math.max(now, Math.min(requests[read]?.at ?? Infinity, ...timers.map(({ at }) => at)))
      idle += next - now
      now = next
    }
    const polledAt = now
    while ((requests[read]?.at ?? Infinity) <= polledAt && (!connects || read < accepted)) {
      const request = requests[read++]!
      now += overhead
      if (door.tryEnter()) start(request)
      else wait(request)
    }
    if (connects && (requests[accepted]?.at ?? Infinity) <= polledAt) {
      accepted++
      now += overhead
      door.accepted()
    }
    const ready = immediates
    immediates = []
    for (const task of ready) task()
  }
  return requests
}

const share = (requests: Array<Request>, test: (request: Request) => boolean) =>
  requests.filter(test).length / requests.length
const isUseful = ({ latency, outcome }: Request) => outcome === "served" && latency! <= 500
const isRefused = ({ outcome }: Request) => outcome === "refused"
const from = (start: number, requests: Array<Request>) => requests.filter(({ at }) => at >= start)
const burst = (at: number, count: number, cpu: number): Array<Request> =>
  Array.from({ length: count }, () => ({ at, cpu, rank: NORMAL }))

describe.each<World>([{}, { connects: true }, { waitFirst: 20 }, { connects: true, waitFirst: 20 }])("%j", (world) => {
  it.each([
    { cpu: 5, load: 3, useful: 0.85 },
    { cpu: 5, load: 10, useful: 0.7 },
    { cpu: 50, load: 3, useful: 0.85 },
    { cpu: 50, load: 10, useful: 0.7 }
  ])("uses its capacity at $load times the load, with handlers of $cpu ms", ({ cpu, load, useful }) => {
    const settled = from(20_000, run(poisson({ cpu, load, until: 60_000 }), world))
    // Handlers that start together also wait together, and the loop is idle meanwhile.
    const idleShare = world.waitFirst === undefined ? 0 : 0.1
    expect((settled.filter(isUseful).length * cpu) / 40_000).toBeGreaterThan(useful - idleShare)
    const critical = settled.filter(({ rank }) => rank === CRITICAL)
    // A slow handler that waits first also queues behind the others that were started with it.
    const least = world.waitFirst !== undefined && cpu === 50 ? 0.9 : 0.99
    if (load === 3) expect(share(critical, isUseful)).toBeGreaterThanOrEqual(least)
  })

  it.each([5, 50])("refuses under one in 200 at a load of 0.6, with handlers of %d ms", (cpu) => {
    expect(share(run(poisson({ cpu, load: 0.6, until: cpu * 10_000 }), world), isRefused)).toBeLessThan(0.005)
  })

  it.each(world.waitFirst === undefined ? [200, 2000] : [200])("refuses nothing for one pause of %d ms", (pause) => {
    const requests = poisson({ cpu: 5, load: 0.6, until: 10_000 })
    requests[200]!.cpu = pause
    expect(share(run(requests, world), isRefused)).toBe(0)
  })

  it("works off a burst", () => {
    expect(share(run(burst(0, 400, 5), world), isRefused)).toBe(0)
  })

  it("stops refusing once the overload is over", () => {
    const calm = poisson({ cpu: 5, load: 0.8, from: 5000, until: 20_000 })
    const requests = run([...poisson({ cpu: 5, load: 3, until: 5000 }), ...calm], world)
    expect(share(requests, isRefused)).toBeGreaterThan(0.2)
    expect(share(from(7500, requests), isRefused)).toBe(0)
  })
})

it.each([2, 3, 5])("gives cheap handlers nearly all the time that refusals leave, at %d times the load", (times) => {
  const [cpu, overhead] = [0.1, 0.016]
  const load = (times * cpu) / (cpu + overhead)
  const settled = from(2000, run(poisson({ cpu, load, until: 5000 }), { overhead }))
  const left = 3000 - settled.length * overhead
  expect((settled.filter(isUseful).length * cpu) / left).toBeGreaterThan(0.9)
})

it("sheds when most callers give up, though no wait is long", () => {
  const settled = from(500, run(poisson({ cpu: 0.3, load: 3, until: 3000 }), { patience: 80 }))
  expect(share(settled, isRefused)).toBeGreaterThan(0.5)
  expect(share(settled, ({ outcome }) => outcome === "left")).toBeLessThan(0.05)
})

it.each([false, true])(
  "takes no pause or burst of cheap requests for an overload (new connections: %s)",
  (connects) => {
    const calm = () => poisson({ cpu: 0.1, load: 0.45, until: 3000 })
    const paused = calm()
    paused[2000]!.cpu = 200
    const crowded = [...calm(), ...burst(500, 3000, 0.1)].toSorted((a, b) => a.at - b.at)
    for (const requests of [paused, crowded])
      expect(share(run(requests, { connects, overhead: 0.016 }), isRefused)).toBe(0)
  }
)

it("works off a pause whose callers open so many connections that accepting them looks like an overload", () => {
  const calm = poisson({ cpu: 0.1, load: 0.45, until: 3000 })
  calm[2000]!.cpu = 400
  expect(share(run(calm, { connects: true, overhead: 0.016 }), isRefused)).toBe(0)
})

it.each([5, 0.5, 0.1])("is in time from the moment that the load triples, with handlers of %d ms", (cpu) => {
  const requests = run(poisson({ cpu, load: 3, until: 2000 }), { overhead: 0.016 })
  const served = requests.filter(({ outcome }) => outcome === "served")
  expect(Math.max(...served.map(({ latency }) => latency!))).toBeLessThan(150)
  expect(requests.filter((request) => request.rank === CRITICAL && !isUseful(request))).toEqual([])
})

it("keeps few connections waiting when handlers are cheap", () => {
  const requests = run(poisson({ cpu: 0.5, load: 3, until: 2000 }), { overhead: 0.016 })
  const waitingAt = (now: number) => requests.filter(({ at, latency }) => at <= now && now < at + latency!).length
  expect(Math.max(...Array.from({ length: 200 }, (_, step) => waitingAt(step * 10)))).toBeLessThan(256)
})

it("refuses requests as they come, once the overload is plain", () => {
  const refused = from(1000, run(poisson({ cpu: 0.1, load: 3, until: 2000 }), { overhead: 0.016 })).filter(isRefused)
  expect(share(refused, ({ latency }) => latency! < 6)).toBeGreaterThan(0.8)
})

describe("between tenants", () => {
  const tenant = (name: string, cpu: number, load: number) =>
    poisson({ cpu, load, from: name.charCodeAt(0) / 1000, until: 10_000 }).map((request) =>
      Object.assign(request, { tenant: name, rank: NORMAL })
    )
  const together = (...tenants: Array<Array<Request>>) => run(tenants.flat().toSorted((a, b) => a.at - b.at))
  const timeOf = (requests: Array<Request>) => requests.filter(isUseful).reduce((sum, { cpu }) => sum + cpu, 0)

  it.each([5, 0.5])("serves a quiet one beside noisy ones, with handlers of %d ms", (cpu) => {
    const quiet = tenant("q", cpu, 0.15)
    const all = together(quiet, tenant("a", cpu, 1), tenant("b", cpu, 1), tenant("c", cpu, 1))
    expect(share(all, isRefused)).toBeGreaterThan(0.6)
    expect(share(quiet, isUseful)).toBeGreaterThan(0.98)
  })

  it("shares time, and not requests", () => {
    const [heavy, light] = [tenant("h", 10, 5), tenant("l", 1, 1)]
    together(heavy, light)
    expect(timeOf(light) / timeOf(heavy)).toBeGreaterThan(0.8)
    expect(timeOf(heavy) / timeOf(light)).toBeGreaterThan(0.8)
  })
})

it.each([1, 40])("does not starve cheap requests beside other work that takes %d ms of every turn", (background) => {
  const requests = run(poisson({ cpu: 0.2, load: 0.2, until: 10_000 }), { background })
  expect(share(requests, isUseful)).toBe(1)
})

it("lets a few slow requests wait for each other", () => {
  expect(share(run(burst(0, 6, 1000)), isRefused)).toBe(0)
})

it("bounds its queue", () => {
  const served = run(burst(0, MOST_WAITING + 1000, 1)).filter(({ outcome }) => outcome === "served")
  expect(served.length).toBeLessThanOrEqual(MOST_WAITING + 10)
})
