import { Effect, Layer, Metric } from "effect"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { Counter, Registry } from "prom-client"
import { PassThrough } from "node:stream"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { Balancer, Health, isRefusal, KeyedPolicy, Policy } from "../../src/index.ts"
import { Resilience } from "../../src/promise/index.ts"

const make = (async (policies, options = {}) => {
  const provide = Layer.succeed(Metric.MetricRegistry, new Map())
  const resilience = await Resilience.make(policies as never, { provide, log: () => {}, ...options } as never)
  onTestFinished(resilience.close)
  return resilience
}) as typeof Resilience.make

const retry = { backoff: { base: 0 } }
const idempotent = { idempotent: true }
const hang = (signal: AbortSignal) => sleep(60_000, undefined as never, { signal })
const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => expect.unreachable(),
    (error: unknown) => error
  )
const notFound = Object.assign(new Error("no such thing"), { status: 404 })

describe("run", () => {
  it.each([new Error("down"), "text", undefined, null, 0])("rejects with %s, untouched", async (thrown) => {
    const { one } = (await make({ one: { retry, timeout: 1000 } })).policies
    expect(await failureOf(one.run(() => Promise.reject(thrown), idempotent))).toBe(thrown)
    const throwing = () => {
      throw thrown
    }
    expect(await failureOf(one.run(throwing, idempotent))).toBe(thrown)
  })

  it.each([
    [true, 3],
    [false, 1]
  ])("with idempotent: %s makes %d attempts", async (idempotent, attempts) => {
    const { one } = (await make({ one: { retry } })).policies
    const work = vi.fn(() => Promise.reject(new Error("down")))
    await failureOf(one.run(work, { idempotent }))
    expect(work).toHaveBeenCalledTimes(attempts)
  })

  it("times out, and takes a value that is no promise", async () => {
    const { one } = (await make({ one: { timeout: 5 } })).policies
    expect(await failureOf(one.run(hang))).toMatchObject({ _tag: "Timeout", policy: "one" })
    expect(await one.run(() => 3)).toBe(3)
  })

  it("stops at its signal, with the reason, and blames nobody", async () => {
    const { one } = (await make({ one: { bulkhead: { maxConcurrent: 1 } } })).policies
    const controller = new AbortController()
    const fallback = vi.fn()
    const call = one.run(hang, { signal: controller.signal, fallback })
    controller.abort("enough")
    expect(await failureOf(call)).toBe("enough")
    expect(await failureOf(one.run(fallback, { signal: controller.signal }))).toBe("enough")
    expect(fallback).not.toHaveBeenCalled()
    expect(one.snapshot()).toMatchObject({ bulkhead: { running: 0 }, totals: { calls: { cancelled: 1, failure: 0 } } })
  })

  it("serves a queue by priority", async () => {
    const { one } = (await make({ one: { bulkhead: { maxConcurrent: 1, maxQueue: 5, maxWait: "1 minute" } } })).policies
    const order: Array<string> = []
    const levels = ["normal", "low", "critical"] as const
    await Promise.all(levels.map((priority) => one.run(async () => order.push(priority), { priority })))
    expect(order).toEqual(["normal", "critical", "low"])
  })

  it("falls back on trouble, and not on an answer", async () => {
    const resilience = await make({ one: { timeout: 5, expected: ["Sold"] } })
    const attempt = (work) => resilience.policies.one.run(work, { fallback: async () => "stale" }).catch(() => "thrown")
    const errors = [new Error("down"), notFound, { _tag: "Sold" }]
    const results = await Promise.all([hang, ...errors.map((error) => () => Promise.reject(error))].map(attempt))
    expect(results).toEqual(["stale", "stale", "thrown", "thrown"])
    expect(resilience.metrics()).toContain('resilience_fallbacks_total{policy="one"} 2')
  })

  it("falls back on a response that says the dependency is down, and cancels its body", async () => {
    const { one } = (await make({ one: { timeout: "1 minute" } })).policies
    const [down, missing] = [503, 404].map((status) => new Response("why", { status }))
    const fallback = (given: unknown) => (given === down ? "stale" : "something else")
    const results = await Promise.all([down, missing].map((response) => one.run(() => response, { fallback })))
    expect([results, down.bodyUsed, missing.bodyUsed]).toEqual([["stale", missing], true, false])
  })

  it("shows `classify` a promise's result", async () => {
    const classify = (result) => (result.status === "fulfilled" && result.value < 2 ? "failure" : undefined)
    const { one } = (await make({ one: { retry, classify } })).policies
    let attempts = 0
    expect(await one.run(async () => ++attempts, idempotent)).toBe(2)
    const seen = vi.fn(() => "ignore" as const)
    await failureOf(one.run(() => Promise.reject(notFound), { ...idempotent, classify: seen }))
    expect(seen.mock.calls).toEqual([[{ status: "rejected", reason: notFound }]])
  })

  it("says what is wrong with a bad call", async () => {
    const { one } = (await make({ one: { timeout: 5 } })).policies
    await expect(one.run(Promise.resolve() as never)).rejects.toThrow("expected a function")
    await expect(one.run(() => 1, { priority: "urgent" as never })).rejects.toThrow("expected one of low")
    const work = vi.fn()
    await expect(one.run(work, { fallback: "stale" as never })).rejects.toThrow(
      'a function as the fallback, got "stale"'
    )
    await expect(one.run(work, { signal: new AbortController() as never })).rejects.toThrow("expected an AbortSignal")
    expect(work).not.toHaveBeenCalled()
    await expect(one.stream(() => [1] as never).next()).rejects.toThrow("expected the work to give an async iterable")
  })
})

describe("stream", () => {
  it("is retried until it has started, and holds its slot until the loop ends", async () => {
    const { one } = (await make({ one: { retry, bulkhead: { maxConcurrent: 1 }, timeout: 10_000 } })).policies
    const steps: Array<unknown> = []
    async function* source(signal: AbortSignal) {
      if (steps.push("open") === 1) throw new Error("down")
      try {
        yield* [1, 2, 3]
      } finally {
        steps.push(signal.aborted)
      }
    }
    for await (const element of one.stream(source, idempotent)) {
      steps.push([element, one.snapshot().bulkhead.running])
      if (element === 2) break
    }
    expect(steps).toEqual(["open", "open", [1, 1], [2, 1], true])
    expect(one.snapshot()).toMatchObject({ bulkhead: { running: 0 }, totals: { calls: { failure: 0 } } })
  })

  it.each(["silence", "signal", "error", "end"])("ends with its %s", async (how) => {
    const { one } = (await make({ one: { bulkhead: { maxConcurrent: 1 }, timeout: 10_000 } })).policies
    const controller = new AbortController()
    async function* source(signal: AbortSignal) {
      yield 1
      if (how === "signal") controller.abort({ _tag: "Mine" })
      if (how === "error") throw notFound
      if (how !== "end") await hang(signal)
    }
    const options = { signal: controller.signal, idleTimeout: how === "silence" ? 5 : 10_000 }
    const elements = one.stream(async (signal) => source(signal), options)
    expect(await elements.next()).toEqual({ value: 1, done: false })
    const expected = { silence: { _tag: "Timeout" }, signal: { _tag: "Mine" }, error: notFound, end: { done: true } }
    expect(await elements.next().catch((error: unknown) => error)).toMatchObject(expected[how])
    expect(one.snapshot().bulkhead.running).toBe(0)
  })

  it("destroys a Node stream that has stalled, though it took no signal", async () => {
    const { one } = (await make({ one: { bulkhead: { maxConcurrent: 1 }, timeout: 50 } })).policies
    const stalled = new PassThrough()
    await expect(one.stream(() => stalled).next()).rejects.toMatchObject({ _tag: "Timeout" })
    expect([stalled.destroyed, one.snapshot().bulkhead.running]).toEqual([true, 0])
  })

  it("has closed its source, and counts no failure, when its consumer stops after its signal", async () => {
    const { one } = (await make({ one: { bulkhead: { maxConcurrent: 1 } } })).policies
    const controller = new AbortController()
    const closed = vi.fn()
    async function* source() {
      try {
        yield* [1, 2]
      } finally {
        closed(await sleep(1))
      }
    }
    for await (const _ of one.stream(source, { signal: controller.signal })) {
      controller.abort("mine")
      break
    }
    expect(closed).toHaveBeenCalledOnce()
    expect(one.snapshot()).toMatchObject({ bulkhead: { running: 0 }, totals: { calls: { failure: 0 } } })
  })

  it("is stopped by its signal while its consumer is busy elsewhere", async () => {
    const { one } = (await make({ one: { bulkhead: { maxConcurrent: 1 } } })).policies
    const controller = new AbortController()
    let given!: AbortSignal
    async function* source(signal: AbortSignal) {
      given = signal
      yield* [1, 2]
    }
    const elements = one.stream(source, { signal: controller.signal })
    await elements.next()
    controller.abort("mine")
    await vi.waitFor(() => expect([given.aborted, one.snapshot().bulkhead.running]).toEqual([true, 0]))
    expect(await failureOf(elements.next())).toBe("mine")
  })
})

it("logs a listener that rejects, and does not wait for one", async () => {
  const log: Array<string> = []
  const { one } = (await make({ one: { circuitBreaker: {} } }, { log: ({ message }) => log.push(message) })).policies
  let events = 0
  one.subscribe(() => (++events === 1 ? new Promise(() => {}) : Promise.reject(new Error("a bug"))))
  await one.circuit.forceOpen()
  await vi.waitFor(() => expect(log.join()).toContain("a bug"))
})

it("outlives a log that rejects", async () => {
  const log = vi.fn(() => {})
  const rejecting = async () => (log(), Promise.reject(new Error("the log is down")))
  const { one } = (await make({ one: { circuitBreaker: {} } }, { log: rejecting as never })).policies
  await one.circuit.forceOpen()
  await vi.waitFor(() => expect(log).toHaveBeenCalled())
})

it("gives a fetch that retries", async () => {
  let requests = 0
  const server = createServer((_, response) => response.writeHead(++requests < 3 ? 503 : 200).end("ok"))
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => void server.close())
  const { one } = (await make({ one: { retry } })).policies
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  expect([await (await one.fetch(baseUrl)).text(), requests]).toEqual(["ok", 3])
  expect((await one.fetchWith({ baseUrl })("/a")).url).toBe(`${baseUrl}/a`)
})

describe("a priority and a tenant", () => {
  const caller = { priority: "critical", tenant: "acme" } as const
  const setUp = async () => {
    const server = createServer(({ headers }, response) => response.end(headers["x-request-priority"] ?? "normal"))
    await once(server.listen(0, "127.0.0.1"), "listening")
    onTestFinished(() => void server.close())
    const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
    const bulkhead = { maxConcurrent: 1, maxQueue: 5, maxWait: "1 minute" } as const
    const { inner, outer } = (await make({ outer: { bulkhead, retry }, inner: { timeout: "1 minute" } })).policies
    return {
      inner,
      outer,
      baseUrl,
      levelSent: async () => (await inner.fetch(baseUrl)).text(),
      tenants: () => inner.snapshot().tenants?.busiest.map(({ id }) => id)
    }
  }

  it("can be given to a fetch", async () => {
    const { baseUrl, inner, tenants } = await setUp()
    const response = await inner.fetchWith({ baseUrl, ...caller })("/")
    expect([await response.text(), tenants()]).toEqual(["critical", ["acme"]])
  })

  it("reach the calls that a run's attempts and its fallback make, and those of a stream", async () => {
    const { levelSent, outer, tenants } = await setUp()
    const levels: Array<string> = []
    const note = async () => void levels.push(await levelSent())
    const failing = () => note().then(() => Promise.reject(new Error("down")))
    await outer.run(failing, { ...idempotent, ...caller, fallback: note })
    async function* source() {
      yield await note()
      yield await note()
    }
    for await (const _ of outer.stream(source, { ...idempotent, ...caller })) await note()
    expect(levels).toEqual([...Array(5).fill("critical"), "normal", "critical", "normal"])
    expect(tenants()).toEqual(["acme"])
  })

  it("each give way to an inner call's own", async () => {
    const { inner, levelSent, outer, tenants } = await setUp()
    const inside = (own: object) => outer.run(() => inner.run(levelSent, own), { ...idempotent, ...caller })
    expect([await inside({ tenant: "other" }), tenants()]).toEqual(["critical", ["other"]])
    expect([await inside({ priority: "low" }), tenants()?.toSorted()]).toEqual(["low", ["acme", "other"]])
  })

  it("do not pass to the call that gets the slot next", async () => {
    const { levelSent, outer } = await setUp()
    const calls = [{}, caller, {}].map((own) => outer.run(levelSent, { ...idempotent, ...own }))
    expect(await Promise.all(calls)).toEqual(["normal", "critical", "normal"])
  })
})

it("takes keyed policies and balancers", async () => {
  class Keys extends KeyedPolicy.Service<Keys>()("keys", { circuitBreaker: {} }) {}
  class Regions extends Balancer.Service<Regions>()("regions", { timeout: 10_000 }, { endpoints: ["east"] }) {}
  const { keys, regions } = (await make({ keys: Keys, regions: Regions })).policies
  await keys.circuit.forceOpen("a")
  expect(await failureOf(keys.run("a", () => 1))).toMatchObject({ _tag: "CircuitOpen" })
  expect(await keys.run("b", () => 1)).toBe(1)
  expect([keys.snapshotOf("a")?.circuitBreaker.forced, keys.snapshotOf("c")]).toEqual([true, undefined])
  await regions.setEndpoints(["west"])
  expect(await regions.run((region, signal) => [region, signal.aborted])).toEqual(["west", false])
  async function* echo(value: unknown) {
    yield value
  }
  const elements: Array<unknown> = []
  for await (const element of regions.stream(echo)) elements.push(element)
  for await (const element of keys.stream("b", () => echo(2))) elements.push(element)
  expect(elements).toEqual(["west", 2])
})

it("takes orders, and tells of them in events, health and the log", async () => {
  const log: Array<Resilience.LogEntry> = []
  const resilience = await make({ one: { circuitBreaker: {}, timeout: 5 } }, { log: (entry) => log.push(entry) })
  const { one } = resilience.policies
  const tags: Array<string> = []
  const stop = one.subscribe(({ _tag }) => {
    tags.push(_tag)
    throw new Error("a bug")
  })
  await one.circuit.force({ state: "Open", for: "1 minute" })
  await one.reconfigure({ timeout: 7 })
  await vi.waitFor(() => expect(tags.toSorted()).toEqual(["Forced", "Reconfigured", "StateChanged"]))
  stop()
  expect((await resilience.health()).status).toBe("degraded")
  expect(log.filter(({ level, message }) => level === "error" && message.includes("a bug"))).toHaveLength(3)
  await expect(one.reconfigure({ timeout: -1 })).rejects.toMatchObject({ _tag: "InvalidOptions" })
  await resilience.close()
  expect((await resilience.health()).status).toBe("unready")
})

it("keeps no process alive", async () => {
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length
  const before = timers()
  await make({ one: { bulkhead: { maxConcurrent: 1 } } })
  expect(timers()).toBeLessThanOrEqual(before)
})

it("runs health checks", async () => {
  const checks = { disk: async () => false, cache: () => true }
  const { findings } = await (await make({}, { health: { checks } })).health()
  expect(findings).toMatchObject([{ reason: "checkFailed", name: "disk" }])
})

it("reads a settings file, and reads it again", async () => {
  const folder = mkdtempSync(join(tmpdir(), "settings-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const file = join(folder, "resilience.yaml")
  const policies = { one: { bulkhead: { maxConcurrent: 1 } } }
  await expect(Resilience.make(policies, { settings: { file } })).rejects.toThrow(/cannot be read: ENOENT/)
  const write = (limit: number) => writeFileSync(file, `resilience: { one: { bulkhead: { maxConcurrent: ${limit} } } }`)
  write(2)
  const { one } = (await make(policies, { settings: { file, watch: { every: 5 } } })).policies
  expect(one.snapshot().bulkhead.limit).toBe(2)
  write(3)
  await vi.waitFor(() => expect(one.snapshot().bulkhead.limit).toBe(3), 10_000)
})

it.each([
  [{ one: { timeout: "soon" } }, {}, /timeout: expected a duration/],
  [{ one: undefined }, {}, /"one"/],
  [{}, { setings: {} }, /setings: unknown option/],
  [{ one: {} }, { health: { ingress: "two" } }, /ingress: expected one of one, got "two"/],
  [{ one: {} }, { doubles: { one: "shut" } }, /expected one of passthrough/],
  [{ one: { timeout: 1 } }, { doubles: { one: "limited" } }, /"one".*"limited" needs a policy with a rateLimit/s],
  [{ one: { timeout: 1 } }, { doubles: { one: "open" } }, /"open" needs a policy with a circuitBreaker/],
  [{ one: { timeout: 1 } }, { doubles: { one: "full" } }, /"full" needs a policy with a bulkhead/],
  [{ one: { retry: {} } }, { doubles: { one: "timingOut" } }, /"timingOut" needs a policy with a timeout or a deadline/]
])("refuses %j with %j", async (policies, options, message) => {
  await expect(Resilience.make(policies as never, options as never)).rejects.toThrow(message)
})

it("rejects the calls that are still waiting their turn when it closes", async () => {
  const { close, policies } = await make({ one: { rateLimit: { limit: 1, per: "1 hour" } } })
  const work = vi.fn(() => "ran")
  await policies.one.run(work)
  const failure = failureOf(policies.one.run(work, { wait: true }))
  await close()
  expect(await failure).toSatisfy(isRefusal)
  expect(await failure).toHaveProperty("message", expect.stringMatching(/"one" was closed.*never started/))
  expect(work).toHaveBeenCalledOnce()
})

it("puts doubles in place of policies", async () => {
  const policy = { circuitBreaker: {}, timeout: 1000 }
  const { policies } = await make({ a: policy, b: policy, c: policy }, { doubles: { a: "open", b: "timingOut" } })
  const results = Object.values(policies).map(({ run }) => run(() => "ran").catch(({ _tag }) => _tag))
  expect(await Promise.all(results)).toEqual(["CircuitOpen", "Timeout", "ran"])
})

it("has one instance of a policy for both faces, whichever built it", async () => {
  class Users extends Policy.Service<Users>()("users", { circuitBreaker: {} }) {}
  const resilience = await make({ users: Users })
  await resilience.policies.users.circuit.forceOpen()
  const seen = Effect.all([Effect.flip(Users.protect(Effect.void)), Health.report])
  expect(await Effect.runPromise(Effect.provide(seen, resilience.layer))).toMatchObject([
    { _tag: "CircuitOpen" },
    { status: "degraded" }
  ])
  const second = await make({ same: resilience.policies.users.policy })
  expect(await failureOf(second.policies.same.run(() => 1))).toMatchObject({ _tag: "CircuitOpen" })
})

describe("in a prom-client registry", () => {
  const samples = (text: string) =>
    text
      .split("\n")
      .filter((line) => line.startsWith("resilience_"))
      .toSorted()

  it("has the samples of its own text, beside the registry's", async () => {
    const resilience = await make({ one: { bulkhead: { maxConcurrent: 1 }, circuitBreaker: {} } })
    const registry = new Registry()
    new Counter({ name: "mine_total", help: "mine", registers: [registry] }).inc()
    resilience.addMetricsTo(registry)
    await resilience.policies.one.run(() => 1, { fallback: () => 2 })
    expect(samples(await registry.metrics())).toEqual(samples(resilience.metrics()))
    await resilience.close()
    expect(registry.getMetricsAsArray().map(({ name }) => name)).toEqual(["mine_total"])
  })

  it("neither disturbs nor outlives another instance that was added after it", async () => {
    const metrics = Layer.succeed(Metric.MetricRegistry, new Map())
    const [first, second] = [await make({}, { provide: metrics }), await make({ one: { timeout: 1000 } })]
    const registry = new Registry()
    first.addMetricsTo(registry)
    second.addMetricsTo(registry)
    await first.close()
    await second.policies.one.run(() => 1, { fallback: () => 2 })
    expect(samples(await registry.metrics())).toEqual(samples(second.metrics()))
    await second.close()
    await make({ later: { timeout: 1000 } }, { provide: metrics })
    expect(registry.getMetricsAsArray()).toEqual([])
  })

  it("names counters rightly in OpenMetrics", async () => {
    const resilience = await make({ one: { timeout: 1000 } })
    const registry = new Registry()
    registry.setContentType(Registry.OPENMETRICS_CONTENT_TYPE as never)
    resilience.addMetricsTo(registry)
    expect(samples(await registry.metrics())).toEqual(samples(resilience.metrics()))
  })
})
