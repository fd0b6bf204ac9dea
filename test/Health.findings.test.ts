// Trouble that opens no circuit. Each finding is held against health, the log and the metric together.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Logger, Metric, Schedule, Stream } from "effect"
import { Balancer, Deadline, Health, KeyedPolicy, Policy } from "../src/index.ts"
import { advance, idempotent, start } from "./support.ts"

const guarded = { circuitBreaker: {}, bulkhead: { maxConcurrent: 50 }, timeout: "2 seconds" } as const
const status = (code: number) => Effect.succeed(new Response(null, { status: code }))

/** Ten calls a second. */
const traffic = (seconds: number, call: (index: number) => Effect.Effect<unknown, unknown>) =>
  Effect.gen(function* () {
    for (let index = 0; index < seconds * 10; index++) {
      yield* start(Effect.exit(call(index)))
      yield* advance(100)
    }
  })

/** Gives what each of the three channels says after the incident. */
const told = <P extends Policy.Any>(
  make: Effect.Effect<P, never, unknown>,
  incident: (policy: P) => Effect.Effect<unknown, unknown, unknown>
) =>
  Effect.suspend(() => {
    const logs: Array<string> = []
    const logger = Logger.make(({ logLevel, message }) => logs.push(`${logLevel}: ${String(message)}`))
    return Effect.gen(function* () {
      const policy = yield* make
      yield* incident(policy)
      const { findings, policies } = yield* (yield* Health.make({ policies: [policy] })).report
      const series = (yield* Metric.snapshot).filter(({ id }) => id === "resilience_finding_severity")
      const raised = series.map(({ attributes, state }) => [attributes!.reason, state.value]).filter(([, is]) => is)
      return { findings, logs, metric: Object.fromEntries(raised), circuit: policies[0]!.circuitBreaker?.state }
    }).pipe(Effect.provide(Logger.layer([logger])), Effect.provideService(Metric.MetricRegistry, new Map()))
  })

const nothing = { findings: [], logs: [], metric: {} }
const payments = Policy.make("payments", guarded)
const leavingAfter = (millis: number) => Effect.timeout(millis)

describe("a hang that nothing ends", () => {
  const unbounded = { circuitBreaker: {} } as const

  it.effect.each([
    ["a policy", Policy.make("payments", unbounded), (policy, work) => policy.protect(work)],
    ["a key", KeyedPolicy.make("payments", unbounded), (policy, work) => policy.protect("acme", work)],
    [
      "a balancer",
      Balancer.make("payments", unbounded, { endpoints: ["a"] }),
      (policy, work) => policy.protect(() => work)
    ]
  ])("is named at %s", ([, make, protect]) =>
    Effect.gen(function* () {
      const { findings, logs, metric } = yield* told(make, (policy) =>
        Effect.andThen(
          traffic(5, () => protect(policy, Effect.sleep(50))),
          traffic(75, () => protect(policy, Effect.never))
        )
      )
      const message = "after a minute or more with no answer, 101 more attempts began in 10s"
      expect(findings).toContainEqual(expect.objectContaining({ reason: "callsHanging", message }))
      expect(logs).toContain(`Warn: Trouble in "payments" (callsHanging): ${message}`)
      expect(metric).toEqual({ callsHanging: 2 })
    })
  )

  it.effect("is over once calls are answered again", () =>
    Effect.gen(function* () {
      const { findings, logs } = yield* told(Policy.make("payments", unbounded), (policy) =>
        traffic(110, (index) => policy.protect(index < 750 ? Effect.never : Effect.sleep(50)))
      )
      expect([findings, logs.map((line) => line.slice(0, 4))]).toEqual([[], ["Warn", "Info"]])
    })
  )

  it.effect.each([
    ["a long job among quick calls", (policy, index) => policy.protect(index === 0 ? Effect.never : Effect.sleep(50))],
    [
      "streams that stay open",
      (policy) => Stream.runDrain(policy.protectStream(Stream.concat(Stream.make(1), Stream.never)))
    ],
    [
      "a quiet spell",
      (policy, index) => (index > 10 && index < 750 ? Effect.void : policy.protect(Effect.sleep(20_000)))
    ]
  ])("is not mistaken for %s", ([, call]) =>
    Effect.gen(function* () {
      const said = yield* told(Policy.make("payments", unbounded), (policy) =>
        traffic(90, (index) => call(policy, index))
      )
      expect(said).toMatchObject(nothing)
    })
  )

  it.effect("is not mistaken for work that always takes minutes", () =>
    Effect.gen(function* () {
      const said = yield* told(Policy.make("reports", unbounded), (policy) => {
        const report = policy.protect(Effect.sleep("2 minutes"))
        return Effect.all([start(report), advance(120_000), traffic(90, () => report)])
      })
      expect(said).toMatchObject(nothing)
    })
  )
})

describe("a hang that callers do not wait out", () => {
  it.effect.each([
    ["a deadline just under the timeout", Deadline.within(1990)],
    ["a short deadline", Deadline.within(200)],
    ["a caller who hangs up", leavingAfter(1500)],
    ["a caller who hangs up just before its deadline", (call) => leavingAfter(198)(Deadline.within(200)(call))]
  ])("is named with %s, and the circuit stays closed", ([, limit]) =>
    Effect.gen(function* () {
      const { circuit, findings, logs, metric } = yield* told(payments, (policy) =>
        Effect.andThen(
          traffic(5, () => policy.protect(Effect.sleep(150))),
          traffic(15, () => limit(policy.protect(Effect.never)))
        )
      )
      expect(findings).toMatchObject([{ name: "payments", reason: "callsCutOff", severity: "critical" }])
      expect(findings[0]!.message).toBe("101 of 101 calls (100%) had no answer when their callers gave up in 10s")
      expect(logs).toEqual([`Warn: Trouble in "payments" (callsCutOff): ${findings[0]!.message}`])
      expect([metric, circuit]).toEqual([{ callsCutOff: 3 }, "Closed"])
    })
  )

  it.effect("is named when it takes only a fifth of the calls", () =>
    Effect.gen(function* () {
      const work = (index: number) => (index % 5 === 0 ? Effect.never : Effect.sleep(20))
      const { metric } = yield* told(payments, (policy) =>
        traffic(15, (index) => Deadline.within(policy.protect(work(index)), 300))
      )
      expect(metric).toEqual({ callsCutOff: 3 })
    })
  )

  it.effect("is named when every deadline is shorter than answers used to take", () =>
    Effect.gen(function* () {
      const { metric } = yield* told(payments, (policy) =>
        traffic(20, (index) => Deadline.within(policy.protect(Effect.sleep(500)), index < 20 ? 1000 : 100))
      )
      expect(metric).toEqual({ callsCutOff: 3 })
    })
  )

  it.effect("is named when every caller has a short timer of its own, which the policy cannot see", () =>
    Effect.gen(function* () {
      const { metric } = yield* told(payments, (policy) =>
        traffic(20, (index) => leavingAfter(500)(policy.protect(index < 20 ? Effect.sleep(50) : Effect.never)))
      )
      expect(metric).toEqual({ callsCutOff: 3 })
    })
  )

  it.effect.each([
    ["the reader", (stream) => Deadline.within(Stream.runDrain(stream), 700)],
    ["the stream", (stream) => Stream.runDrain(Deadline.withinStream(stream, 700))]
  ])("is named when streams start and then stall, until the deadline around %s", ([, read]) =>
    Effect.gen(function* () {
      const stalling = Stream.concat(Stream.make(1), Stream.never)
      const { circuit, metric } = yield* told(payments, (policy) =>
        traffic(15, () => read(policy.protectStream(stalling)))
      )
      expect([metric, circuit]).toEqual([{ callsCutOff: 3 }, "Closed"])
    })
  )

  it.effect("is not a call that always loses a quick race, or a subscription that may be quiet", () =>
    Effect.gen(function* () {
      const quiet = Stream.concat(Stream.make(1), Stream.never)
      for (const call of [
        (policy) => Effect.race(policy.protect(Effect.sleep(200)), Effect.sleep(20)),
        (policy) => Deadline.within(Stream.runDrain(policy.protectStream(quiet, { idleTimeout: "Infinity" })), 700)
      ]) {
        expect(yield* told(payments, (policy) => traffic(15, () => call(policy)))).toMatchObject(nothing)
      }
    })
  )

  it.effect("is not one impatient caller, who makes most of the calls and cannot open the circuit", () =>
    Effect.gen(function* () {
      const result = yield* told(payments, (policy) =>
        traffic(30, (index) => Deadline.within(policy.protect(Effect.sleep(50)), index % 4 === 0 ? 1000 : 5))
      )
      expect(result).toEqual({ ...nothing, circuit: "Closed" })
    })
  )

  it.effect("is not a caller who loses interest, or who leaves an open stream", () =>
    Effect.gen(function* () {
      const events = Stream.concat(Stream.make(1), Stream.tick(100))
      const result = yield* told(payments, (policy) =>
        traffic(30, (index) =>
          index % 2 === 0
            ? leavingAfter(300)(policy.protect(Effect.never))
            : Deadline.within(Stream.runDrain(policy.protectStream(events)), 1500)
        )
      )
      expect(result).toMatchObject(nothing)
    })
  )
})

describe("callers who leave while no attempt is running", () => {
  const limited = Policy.make("payments", { rateLimit: { limit: 2, per: 1000 } })
  const inTurn = { wait: true } as const

  it.effect("are named when their deadlines end before their turn comes", () =>
    Effect.gen(function* () {
      const { logs, metric } = yield* told(limited, (policy) =>
        traffic(15, () => Deadline.within(policy.protect(Effect.void, inTurn), 300))
      )
      expect(metric).toEqual({ callsCutOff: 3 })
      expect(logs).toEqual([expect.stringMatching(/calls \((79|8\d)%\) had no answer when their callers gave up/)])
    })
  )

  it.effect("are named, with the cause, when they were waiting for a retry", () =>
    Effect.gen(function* () {
      const patient = Policy.make("payments", { retry: { backoff: Schedule.spaced(5000), budget: false } })
      const { findings, metric } = yield* told(patient, (policy) =>
        traffic(15, () => leavingAfter(1500)(policy.protect(Effect.fail({ _tag: "Reset" }), idempotent)))
      )
      expect(metric).toEqual({ callsCutOff: 3 })
      expect(findings[0]!.message).toMatch(/\(100%\) had no answer .* the last error was "Reset"$/)
    })
  )

  it.effect("are not a job that is stopped with its calls in line", () =>
    Effect.gen(function* () {
      const result = yield* told(limited, (policy) => {
        const job = Effect.replicateEffect(policy.protect(Effect.void, inTurn), 100, { concurrency: 100 })
        return Effect.andThen(start(Effect.ignore(leavingAfter(3000)(job))), advance(20_000))
      })
      expect(result).toMatchObject(nothing)
    })
  )
})

describe("answers that the breaker ignores", () => {
  it.effect.each([
    [401, "callsUnauthorized", 3],
    [403, "callsUnauthorized", 3],
    [404, "callsRejected", 2]
  ])("are a finding when every call gets %s", ([code, reason, severity]) =>
    Effect.gen(function* () {
      const { circuit, findings, logs, metric } = yield* told(payments, (policy) =>
        traffic(12, () => policy.protect(status(code)))
      )
      expect(findings).toMatchObject([{ reason, message: expect.stringContaining(`was "status ${code}"`) }])
      expect(logs).toEqual([`Warn: Trouble in "payments" (${reason}): ${findings[0]!.message}`])
      expect([metric, circuit]).toEqual([{ [reason]: severity }, "Closed"])
    })
  )

  it.effect("are none with half of them 404, and a tenth 401", () =>
    Effect.gen(function* () {
      const result = yield* told(payments, (policy) =>
        traffic(30, (index) => policy.protect(status(index % 2 === 0 ? 404 : index % 10 === 1 ? 401 : 200)))
      )
      expect(result).toMatchObject(nothing)
    })
  )

  it.effect.each([90_000, 600_000])("are found when the only calls come %s ms apart, between scrapes", (apart) =>
    Effect.gen(function* () {
      const { metric } = yield* told(payments, (policy) =>
        Effect.gen(function* () {
          for (let elapsed = 0; elapsed <= 4 * apart; elapsed += 30_000) {
            if (elapsed % apart === 0) yield* policy.protect(status(401))
            yield* Effect.andThen(advance(30_000), Metric.snapshot)
          }
        })
      )
      expect(metric).toEqual({ callsUnauthorized: 3 })
    })
  )

  it.effect("end, and the log says so", () =>
    Effect.gen(function* () {
      const { findings, logs, metric } = yield* told(payments, (policy) =>
        traffic(35, (index) => policy.protect(status(index < 120 ? 401 : 200)))
      )
      expect([findings, metric]).toEqual([[], {}])
      expect(logs.slice(1)).toEqual(['Info: No longer found in "payments": callsUnauthorized'])
    })
  )

  it.effect("wake nobody once a quiet policy has had only good calls for a while", () =>
    Effect.gen(function* () {
      const { metric } = yield* told(payments, (policy) =>
        traffic(1, () => policy.protect(status(401))).pipe(
          Effect.andThen(advance(40_000)),
          Effect.andThen(policy.protect(status(200)))
        )
      )
      expect(metric).toEqual({ callsUnauthorized: 1 })
    })
  )
})

it.effect("failures that retries hide are a warning, with their share and their cause", () =>
  Effect.gen(function* () {
    let attempts = 0
    const flaky = Effect.suspend(() => (attempts++ % 7 === 0 ? Effect.fail({ _tag: "Reset" }) : Effect.void))
    const { findings, logs, metric } = yield* told(Policy.make("payments", { retry: {} }), (policy) =>
      traffic(15, () => policy.protect(flaky, idempotent))
    )
    expect(findings).toHaveLength(1)
    expect(findings[0]!.message).toMatch(/^\d+ of \d+ attempts \(1[45]%\) failed in 1\ds; the last error was "Reset"$/)
    expect([logs.length, metric]).toEqual([1, { attemptsFailing: 2 }])
  })
)

it.effect("retries that go on failing are a warning before any call has ended", () =>
  Effect.gen(function* () {
    const retry = { maxAttempts: 1000, backoff: Schedule.spaced(1000), budget: false } as const
    const { metric } = yield* told(Policy.make("payments", { retry }), (policy) =>
      Effect.andThen(start(policy.protect(Effect.fail("down"), idempotent)), advance(15_000))
    )
    expect(metric).toEqual({ attemptsFailing: 2 })
  })
)

describe("a retry that is turned away", () => {
  it.effect("is not a refused call", () =>
    Effect.gen(function* () {
      const limited = Policy.make("payments", { retry: { backoff: { base: 0 } }, rateLimit: { limit: 1, per: 100 } })
      const { metric } = yield* told(limited, (policy) =>
        Effect.gen(function* () {
          yield* traffic(15, (index) => (index % 2 === 0 ? policy.protect(status(502), idempotent) : Effect.void))
          expect((yield* policy.snapshot).totals).toMatchObject({
            calls: { failure: 75 },
            refusals: { RateLimited: 75 }
          })
        })
      )
      expect(metric).toEqual({ callsFailing: 3 })
    })
  )

  it.effect("is not one when it finds no replica to go to either", () =>
    Effect.gen(function* () {
      const replicas = Balancer.make(
        "search",
        { retry: {}, circuitBreaker: {}, timeout: 300 },
        { endpoints: ["a", "b", "c"] }
      )
      const { logs } = yield* told(replicas, (search) =>
        Effect.gen(function* () {
          const call = (millis: number) => Effect.exit(search.protect(() => Effect.sleep(millis), idempotent))
          const twice = (seconds: number, millis: number) =>
            traffic(seconds, () => Effect.replicateEffect(call(millis), 2, { concurrency: 2 }))
          yield* Effect.all([twice(10, 20), twice(4, 600), twice(20, 20)])
          expect((yield* search.snapshot).totals.refusals.BulkheadFull).toBeGreaterThan(5)
        })
      )
      expect(logs.filter((line) => line.includes("callsRefused"))).toEqual([])
    })
  )
})

describe("a wait that the dependency asks for", () => {
  const answer = (status: number, headers: Record<string, string>) =>
    Effect.sync(() =>
      Object.defineProperty(new Response(null, { status, headers }), "url", { value: "http://provider" })
    )
  const tooMany = (seconds: number) => answer(429, { "retry-after": `${seconds}` })
  const usedUp = answer(200, { "x-ratelimit-limit": "50", "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1800" })
  const waiting = { idempotent: true, wait: true }
  const limited = { retry: {}, rateLimit: { limit: 50 } }
  const consume = (work: Effect.Effect<Response>, seconds: number) => (policy: Policy.Policy<"retry">) =>
    Effect.andThen(start(Effect.forever(policy.protect(work, waiting))), advance(seconds * 1000))

  it.effect.each([
    ["a retry", { retry: {} }, tooMany(1800)],
    ["a rate limit, after a 429", limited, tooMany(1800)],
    ["a rate limit, whose quota is used up", limited, usedUp]
  ] as const)("is told while %s sits it out", ([, options, work]) =>
    Effect.gen(function* () {
      const { findings, logs, metric } = yield* told(Policy.make("payments", options), consume(work, 600))
      const says = "the dependency has asked calls to wait for another"
      expect(findings).toEqual([expect.objectContaining({ reason: "askedToWait", message: `${says} 20m` })])
      expect(logs).toEqual([`Warn: Trouble in "payments" (askedToWait): ${says} 30m`])
      expect(metric).toEqual({ askedToWait: 2 })
    })
  )

  it.effect("is over when its time is", () =>
    Effect.gen(function* () {
      const { findings, logs } = yield* told(Policy.make("payments", limited), (policy) =>
        Effect.andThen(policy.protect(usedUp, waiting), advance(1_800_000))
      )
      expect([findings, logs.map((line) => line.slice(0, 4))]).toEqual([[], ["Warn", "Info"]])
    })
  )

  // As with GitHub's 304s. While four run, they seem to have used all that is left.
  const free = answer(200, { "x-ratelimit-limit": "50", "x-ratelimit-remaining": "4", "x-ratelimit-reset": "1800" })

  it.effect("is over when calls turn out not to have used the quota, and is logged only once", () =>
    Effect.gen(function* () {
      const { findings, logs } = yield* told(Policy.make("payments", limited), (policy) => {
        const call = (millis: number) => Effect.ignore(policy.protect(Effect.delay(free, millis)))
        const round = Effect.andThen(call(10), Effect.forEach([10, 20, 30, 40, 50], call, { concurrency: "unbounded" }))
        return Effect.andThen(start(Effect.replicateEffect(round, 5)), advance(1000))
      })
      expect([findings, logs.map((line) => line.slice(0, 4))]).toEqual([[], ["Warn", "Info"]])
    })
  )

  it.effect("is no finding if it is short, but is named as the cause of refusals", () =>
    Effect.gen(function* () {
      const { findings } = yield* told(Policy.make("payments", { rateLimit: { limit: 50 } }), (policy) =>
        traffic(15, () => policy.protect(tooMany(5)))
      )
      expect(findings.map(({ reason }) => reason)).toEqual(["callsRefused"])
      expect(findings[0]!.message).toContain('"RateLimited by the provider"')
    })
  )
})

describe("a limit that is too low", () => {
  const limited = { rateLimit: { limit: 5 } }
  const calls = (policy: Policy.Policy<"rateLimit">) => traffic(15, () => policy.protect(Effect.void))

  it.effect("hurts callers", () =>
    Effect.gen(function* () {
      const { findings, metric } = yield* told(Policy.make("payments", limited), calls)
      expect(findings).toMatchObject([{ message: expect.stringMatching(/were refused .*"RateLimited"/) }])
      expect(metric).toEqual({ callsRefused: 3 })
    })
  )

  it.effect("is only a notice while the policy observes, as are its open circuit and its full bulkhead", () =>
    Effect.gen(function* () {
      const tight = { observeOnly: true, circuitBreaker: {}, timeout: "10 millis" } as const
      const { findings, metric } = yield* told(Policy.make("payments", tight), (policy) =>
        traffic(15, () => policy.protect(Effect.sleep(50)))
      )
      expect(findings.at(-1)!.message).toMatch(/only observes, and would have refused or timed out \d+ times/)
      expect(metric).toEqual({ wouldAct: 1, circuitOpen: 1 })
      const full = yield* told(Policy.make("a", { observeOnly: true, bulkhead: { maxConcurrent: 1 } }), (policy) =>
        start(policy.protect(Effect.never))
      )
      expect(full.metric).toEqual({ bulkheadFull: 1 })
    })
  )
})

describe("a policy that has stopped observing", () => {
  const observing = { timeout: 20, observeOnly: true } as const
  const kinds = [
    ["a policy", Policy.make("p", observing), (policy, work) => policy.protect(work)],
    ["a key", KeyedPolicy.make("p", observing), (policy, work) => policy.protect("acme", work)],
    ["a balancer", Balancer.make("p", observing, { endpoints: ["a"] }), (policy, work) => policy.protect(() => work)]
  ]

  it.effect.each(kinds)("is not newly said to observe, as %s", ([, make, protect]) =>
    Effect.gen(function* () {
      const said = yield* told(make, (policy) =>
        Effect.all([
          traffic(3, () => protect(policy, Effect.sleep(50))),
          // These would time out only after the change.
          Effect.replicateEffect(start(protect(policy, Effect.sleep(50))), 10),
          policy.reconfigure({ observeOnly: false }),
          traffic(12, () => protect(policy, Effect.void))
        ])
      )
      expect([said.findings, said.metric, said.logs.filter((line) => line.includes("observes"))]).toEqual([[], {}, []])
    })
  )

  it.effect.each(kinds)("loses the notice at once, and gets it again if it goes back, as %s", ([, make, protect]) =>
    Effect.gen(function* () {
      const slow = (policy) => traffic(12, () => protect(policy, Effect.sleep(50)))
      const stopped = (policy) => Effect.andThen(slow(policy), policy.reconfigure({ observeOnly: false }))
      const { findings, logs } = yield* told(make, stopped)
      expect(findings).toEqual([])
      expect(logs).toContain('Info: No longer found in "p": wouldAct')
      const again = yield* told(make, (policy) =>
        Effect.all([stopped(policy), policy.reconfigure({ observeOnly: true }), slow(policy)])
      )
      expect(again.metric).toEqual({ wouldAct: 1 })
    })
  )
})

describe("keys and endpoints", () => {
  const replicas = Balancer.make("search", { ...guarded, retry: {} }, { endpoints: ["a", "b", "c"] })

  it.effect("one bad key is named with its cause", () =>
    Effect.gen(function* () {
      const { findings } = yield* told(KeyedPolicy.make("shops", guarded), (shops) =>
        traffic(15, (index) => shops.protect(`shop-${index % 5}`, status(index % 5 === 3 ? 401 : 200)))
      )
      expect(findings).toMatchObject([{ name: "shops", key: "shop-3", reason: "callsUnauthorized" }])
    })
  )

  it.effect("what an observing policy would have done adds up over keys that each have one call", () =>
    Effect.gen(function* () {
      const { findings } = yield* told(KeyedPolicy.make("shops", { timeout: 10, observeOnly: true }), (shops) =>
        traffic(15, (index) => shops.protect(`shop-${index}`, Effect.sleep(50)))
      )
      expect(findings).toMatchObject([{ name: "shops", reason: "wouldAct", severity: "notice" }])
    })
  )

  it.effect("an observing balancer warns of a replica's real failures, and not of timeouts that never happened", () =>
    Effect.gen(function* () {
      const observing = Balancer.make("search", { timeout: 10, observeOnly: true }, { endpoints: ["a", "b"] })
      const slow = yield* told(observing, (search) => traffic(15, () => search.protect(() => Effect.sleep(50))))
      expect(slow.metric).toEqual({ wouldAct: 1 })
      expect(slow.logs.filter((line) => line.includes("attemptsFailing"))).toEqual([])
      const failing = yield* told(observing, (search) => traffic(15, () => search.protect(() => status(502))))
      expect(failing.findings).toContainEqual(expect.objectContaining({ key: "a", reason: "attemptsFailing" }))
    })
  )

  it.effect("an empty list is named as the cause of the refusals", () =>
    Effect.gen(function* () {
      const { logs, metric } = yield* told(replicas, (search) =>
        Effect.andThen(
          search.setEndpoints([]),
          traffic(15, () => search.protect(() => Effect.void))
        )
      )
      expect(metric).toEqual({ noEndpoints: 3 })
      expect(logs).toContainEqual(expect.stringMatching(/callsRefused.*"noEndpoints"/))
    })
  )

  it.effect("of a thousand bad keys, 20 are named, the worst first", () =>
    Effect.gen(function* () {
      const hosts = KeyedPolicy.make("hosts", { circuitBreaker: { window: { calls: 1 } } })
      const { findings, metric } = yield* told(hosts, (policy) =>
        Effect.gen(function* () {
          for (let key = 0; key < 999; key++) yield* policy.circuit.forceOpen(`host-${key}`)
          yield* Effect.ignore(policy.protect("down", Effect.fail("down")))
        })
      )
      expect(findings).toHaveLength(21)
      expect(findings[0]).toMatchObject({ key: "down", severity: "critical" })
      expect(findings[20]).toMatchObject({ message: "circuitOpen at 980 more of the keys", severity: "notice" })
      expect(metric).toEqual({ circuitOpen: 3 })
    })
  )

  it.effect("a thousand keys over their limits do not flood the log, and an order is still logged", () =>
    Effect.gen(function* () {
      const options = { rateLimit: { limit: 1, per: "1 hour" }, circuitBreaker: {} } as const
      const { logs } = yield* told(KeyedPolicy.make("visitors", options), (visitors) =>
        Effect.gen(function* () {
          const call = (key: string) => Effect.ignore(visitors.protect(key, Effect.void))
          for (let index = 0; index < 8000; index++) {
            if (index === 7000) yield* advance(10_000)
            yield* call(`visitor-${index % 1000}`)
          }
          yield* visitors.circuit.force("visitor-1", { state: "Open", for: "1 hour" })
          yield* advance(60_000)
          yield* Effect.replicateEffect(call("late"), 6)
          yield* Effect.andThen(advance(10_000), call("late"))
        })
      )
      expect(logs).toHaveLength(103)
      expect(logs.slice(100)).toEqual([
        expect.stringMatching(/^Warn: The keys of "visitors" have logged 100 lines/),
        expect.stringContaining("is forced open"),
        expect.stringContaining("callsRefused")
      ])
    })
  )

  it.effect("one bad replica is a warning that names it with its cause", () =>
    Effect.gen(function* () {
      let attempts = 0
      const work = (endpoint: string) => Effect.delay(status(endpoint === "b" && attempts++ % 5 < 2 ? 500 : 200), 500)
      const { findings } = yield* told(replicas, (search) => traffic(30, () => search.protect(work, idempotent)))
      expect(findings).toContainEqual(
        expect.objectContaining({ key: "b", reason: "attemptsFailing", message: expect.stringContaining("500") })
      )
      expect(findings.filter(({ key = "b", severity }) => key !== "b" || severity !== "warning")).toEqual([])
    })
  )

  it.effect("every replica down is critical", () =>
    Effect.gen(function* () {
      const { findings } = yield* told(replicas, (search) => traffic(8, () => search.protect(() => status(502))))
      expect(findings[0]).toMatchObject({ severity: "critical", message: "all 3 endpoints have an open circuit" })
    })
  )
})

it.effect("a check that fails is in the metric, from one probe until the next", () =>
  Effect.gen(function* () {
    let hasRoom = false
    const health = yield* Health.make({ checks: { disk: Effect.sync(() => hasRoom) } })
    const afterProbe = Effect.andThen(health.report, Metric.snapshot)
    const attributes = { policy: "disk", reason: "checkFailed" }
    expect(yield* afterProbe).toMatchObject([{ attributes, state: { value: 3 } }])
    hasRoom = true
    expect(yield* afterProbe).toMatchObject([{ attributes, state: { value: 0 } }])
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
)

it.effect("each reason for which an instance is unready is in the metric", () =>
  Effect.gen(function* () {
    const [front, db] = yield* Effect.forEach(["front", "db"], (name) =>
      Policy.make(name, { bulkhead: { maxConcurrent: 1 } })
    )
    const cache = yield* Policy.make("cache", { circuitBreaker: { window: { calls: 1 }, openFor: "1 minute" } })
    const health = yield* Health.make({
      ingress: front,
      policies: [db, cache],
      maxOpenCircuits: 0,
      maxSaturatedBulkheads: 0
    })
    const critical = Effect.map(Effect.andThen(health.report, Metric.snapshot), (series) =>
      series
        .filter(({ id, state }) => id === "resilience_finding_severity" && state.value === 3)
        .map(({ attributes }) => `${attributes!.policy} ${attributes!.reason}`)
    )
    expect(yield* critical).toEqual([])
    for (const policy of [front, db]) yield* start(policy.protect(Effect.never))
    yield* Effect.exit(cache.protect(Effect.fail("down")))
    yield* advance(15_000)
    expect(yield* critical).toEqual([
      "cache circuitOpen",
      "front ingressSaturated",
      "Health tooManyOpenCircuits",
      "Health tooManySaturatedBulkheads"
    ])
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
)
