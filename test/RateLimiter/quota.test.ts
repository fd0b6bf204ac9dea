// A policy as one quota: strict windows, costs, and what the provider says.
import { describe, expect, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber } from "effect"
import { HttpClientError, HttpClientRequest, HttpClientResponse, HttpServerResponse } from "effect/http"
import { KeyedPolicy, Policy, RateLimiter } from "../../src/index.ts"
import { coreOf, RateGate, untyped } from "../../src/internal/kit.ts"
import { advance, logsOf, outcome, scripted, seeded, start, status } from "../support.ts"

const ok = Effect.succeed("ok")
const answer = (status: number, headers: Record<string, string> = {}) => Effect.succeed({ status, headers })
const mostIn = (per: number, starts: ReadonlyArray<readonly [at: number, amount: number]>) =>
  Math.max(
    ...starts.map(([from]) => starts.reduce((sum, [at, n]) => (at >= from && at < from + per ? sum + n : sum), 0))
  )

describe("with no burst", () => {
  it.effect("lets 15 a minute through, all at once after a quiet time", () =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("api", { limit: 15, per: "1 minute" })
      const { call, starts } = scripted(ok)
      yield* Effect.replicateEffect(outcome(limiter.protect(call)), 20)
      for (let second = 0; second < 59; second++) yield* Effect.andThen(advance(1000), outcome(limiter.protect(call)))
      expect(starts).toEqual(Array(15).fill(0))
      expect(yield* Effect.flip(limiter.protect(call))).toMatchObject({ retryAfter: Duration.seconds(1) })
      yield* advance(1000)
      expect((yield* limiter.snapshot).rateLimit.available).toBe(15)
    })
  )

  it.effect.each([1, 2, 3])("keeps every stretch within both limits, and uses them (seed %i)", (seed) =>
    Effect.gen(function* () {
      const random = seeded(seed)
      const limiter = yield* RateLimiter.make("api", { limit: 20, maxCost: 500 * seed, maxWait: 700 })
      const starts: Array<readonly [number, number]> = []
      for (let call = 0; call < 1000; call++) {
        const cost = Math.floor(random() * 100)
        const work = Effect.map(Clock.currentTimeMillis, (now) => starts.push([now, cost]))
        yield* start(limiter.protect(work, { cost }))
        yield* advance(Math.floor(random() * 20))
      }
      const calls =
        mostIn(
          1000,
          starts.map(([at]) => [at, 1])
        ) / 20
      const costs = mostIn(1000, starts) / (500 * seed)
      expect(Math.max(calls, costs)).toBeLessThanOrEqual(1)
      expect(Math.max(calls, costs)).toBeGreaterThan(0.95)
    })
  )

  it.effect("grants no fresh calls when a burst is set", () =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("api", { limit: 3 })
      yield* Effect.replicateEffect(limiter.protect(ok), 2)
      yield* limiter.reconfigure({ rateLimit: { burst: 3 } })
      expect((yield* limiter.snapshot).rateLimit.available).toBe(1)
    })
  )
})

describe("cost", () => {
  const make = RateLimiter.make("llm", { limit: 10, maxCost: 100, maxWait: 500 })
  const state = (limiter: Effect.Success<typeof make>) => Effect.map(limiter.snapshot, ({ rateLimit }) => rateLimit)

  it.effect("is reserved together with its call, or not at all", () =>
    Effect.gen(function* () {
      const limiter = yield* make
      yield* limiter.protect(ok, { cost: 70 })
      expect(yield* outcome(limiter.protect(ok, { cost: 31 }))).toBe("RateLimited")
      expect(yield* state(limiter)).toEqual({ available: 9, availableCost: 30, queued: 0 })
    })
  )

  it.effect("is corrected by the value, which lets a waiter go", () =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("llm", { limit: 10, maxCost: 100, maxWait: 2000 })
      const { call, starts } = scripted(ok)
      yield* start(limiter.protect(Effect.as(Effect.sleep(100), 10), { cost: 90, actualCost: (used) => used }))
      yield* start(limiter.protect(call, { cost: 50, actualCost: () => 80 }))
      yield* advance(200)
      expect(starts).toEqual([100])
      expect((yield* state(limiter)).availableCost).toBe(10)
    })
  )

  it.effect.each([-1, 0.5, NaN, Infinity, "3", null, 101])("of %s is a defect that uses nothing", (cost) =>
    Effect.gen(function* () {
      const limiter = yield* make
      const defect = yield* Effect.catchDefect(limiter.protect(ok, { cost: cost as number }), Effect.succeed)
      expect(String(defect)).toMatch(cost === 101 ? /is 101, which can never fit .* of 100/ : /expected a whole number/)
      expect(yield* state(limiter)).toEqual({ available: 10, availableCost: 100, queued: 0 })
    })
  )

  it.effect.each([() => -5, () => NaN, () => Infinity, () => JSON.parse("{")])(
    "outlives a bad actualCost",
    (actualCost) =>
      Effect.gen(function* () {
        const limiter = yield* make
        expect(yield* logsOf(limiter.protect(ok, { cost: 40, actualCost }))).toEqual([
          expect.stringContaining("ignored")
        ])
        expect((yield* state(limiter)).availableCost).toBe(60)
      })
  )

  it.effect("holds others back for one period at most, however high it turns out", () =>
    Effect.gen(function* () {
      const limiter = yield* make
      yield* limiter.protect(ok, { actualCost: () => 1e300 })
      expect(yield* outcome(limiter.protect(ok, { cost: 1 }))).toBe("RateLimited")
      yield* advance(1000)
      expect((yield* state(limiter)).availableCost).toBe(100)
    })
  )

  it.effect.each([
    { share: 0.5, cost: 10, expected: 50 },
    // Three calls in each 1.2 s, nine times over.
    { share: 0.25, cost: 0, expected: 27 },
    { share: 0.05, cost: 0, expected: 5 },
    { share: 0.2, cost: 40, expected: 5 }
  ])("and the limit are scaled by a fleet's share: %o", ({ cost, expected, share }) =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("llm", { limit: 10, maxCost: 100, maxWait: "1 hour" })
      coreOf(limiter)!.gate(RateGate)!.setShare(share)
      const { call, starts } = scripted(ok)
      yield* Effect.replicateEffect(start(limiter.protect(call, { cost })), 100)
      yield* advance(9999)
      expect(starts.length).toBeGreaterThanOrEqual(expected)
      expect(starts.length).toBeLessThanOrEqual(expected + 1)
    })
  )
})

describe("a wait", () => {
  const rejected = (status: number, seconds: string) => {
    const request = HttpClientRequest.get("http://localhost/")
    const response = HttpClientResponse.fromWeb(
      request,
      new Response("", { status, headers: { "retry-after": seconds } })
    )
    return Effect.fail(
      new HttpClientError.HttpClientError({ reason: new HttpClientError.StatusCodeError({ request, response }) })
    )
  }

  it.effect.each([
    { first: rejected(429, "2"), expected: 2000 },
    { first: Effect.fail({ status: 429, headers: new Headers({ "Retry-After": "2" }) }), expected: 2000 },
    { first: rejected(503, "2"), expected: 0 },
    { first: rejected(429, "soon"), expected: 0 },
    { first: rejected(429, "99999999999999999999"), expected: 60_000 }
  ])("holds every call only if it is a 429's (%#)", ({ expected, first }) =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("api", { limit: 100, maxWait: "1 hour" })
      const { call, starts } = scripted(ok)
      yield* outcome(limiter.protect(first as Effect.Effect<never, unknown>))
      yield* start(limiter.protect(call))
      yield* advance(100_000)
      expect(starts).toEqual([expected])
    })
  )

  it.effect("holds a call that already had its turn, and was waiting for a slot", () =>
    Effect.gen(function* () {
      const bulkhead = { maxConcurrent: 1, maxQueue: 1 }
      const policy = yield* Policy.make("api", { rateLimit: { limit: 100, maxWait: 5000 }, bulkhead })
      const { call, starts } = scripted(ok)
      yield* start(policy.protect(Effect.delay(rejected(429, "2"), 100)))
      yield* start(policy.protect(call))
      yield* advance(5000)
      expect(starts).toEqual([2100])
    })
  )

  it.effect("holds nothing if it is this server's own answer, or comes from inside its handler", () =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("server", { limit: 100 })
      const tooMany = { status: 429, headers: { "retry-after": "60" } }
      yield* limiter.protect(Effect.succeed(HttpServerResponse.empty(tooMany)))
      yield* limiter.protect(Effect.succeed(new Response("", tooMany)))
      yield* outcome(untyped(limiter).protect(rejected(429, "60"), { isLocal: true }))
      expect(yield* outcome(limiter.protect(ok))).toBe("ok")
    })
  )

  it.effect("holds one key only, and keeps that key", () =>
    Effect.gen(function* () {
      const policy = yield* KeyedPolicy.make("api", { rateLimit: { limit: 100 } }, { idleAfter: 1000 })
      yield* outcome(policy.protect("a", rejected(429, "20")))
      yield* advance(10_000)
      expect([yield* outcome(policy.protect("b", ok)), yield* outcome(policy.protect("a", ok))]).toEqual([
        "ok",
        "RateLimited"
      ])
    })
  )
})

describe("a provider's headers", () => {
  const PER = 10_000
  const openAi = (kind: string) => (limit: number, remaining: number, resetIn: number) => ({
    [`x-ratelimit-limit-${kind}`]: `${limit}`,
    [`x-ratelimit-remaining-${kind}`]: `${remaining}`,
    [`x-ratelimit-reset-${kind}`]: `${Math.ceil(resetIn) / 1000}s`
  })
  const anthropic = (kind: string) => (limit: number, remaining: number, resetIn: number, now: number) => ({
    [`anthropic-ratelimit-${kind}-limit`]: `${limit}`,
    [`anthropic-ratelimit-${kind}-remaining`]: `${remaining}`,
    [`anthropic-ratelimit-${kind}-reset`]: new Date(Math.ceil((now + resetIn) / 1000) * 1000).toISOString()
  })
  const ietf = (limit: number, remaining: number, resetIn: number) => ({
    "ratelimit-policy": `"default";q=${limit};w=10`,
    ratelimit: `"default";r=${remaining};t=${Math.ceil(resetIn / 1000)}`
  })
  const providers = {
    "OpenAI's requests": { headers: openAi("requests"), refills: true, limit: 50, size: 1 },
    "OpenAI's tokens": { headers: openAi("tokens"), refills: true, limit: 20_000, size: 400 },
    "OpenAI's tokens, with costs": {
      headers: openAi("tokens"),
      refills: true,
      limit: 20_000,
      size: 400,
      hasCosts: true
    },
    "Anthropic's requests": { headers: anthropic("requests"), refills: true, limit: 50, size: 1 },
    "Anthropic's tokens": { headers: anthropic("input-tokens"), refills: true, limit: 20_000, size: 400 },
    "Anthropic's tokens, rounded": {
      headers: (limit: number, remaining: number, resetIn: number, now: number) =>
        anthropic("tokens")(limit, Math.round(remaining / 1000) * 1000, resetIn, now),
      refills: true,
      limit: 8000,
      size: 160
    },
    "the IETF's": { headers: ietf, refills: false, limit: 50, size: 1 },
    "OpenAI's, on a fixed window": { headers: openAi("requests"), refills: false, limit: 50, size: 1 }
  }
  const cases = Object.keys(providers).flatMap((name) => [20, 1000].map((latency) => ({ name, latency })))

  it.effect.each(cases)("pace three times the quota: $name, $latency ms", ({ latency, name }) =>
    Effect.gen(function* () {
      const { hasCosts, headers, limit, refills, size } = providers[name]
      const random = seeded(1)
      const limiter = yield* RateLimiter.make("api", { limit: 100_000, maxWait: 2000 })
      const windows = 20
      let [level, levelAt, used, sent, rejected] = [limit, 0, 0, 0, 0]
      const serve = (amount: number, now: number) => {
        const isNewWindow = Math.floor(now / PER) > Math.floor(levelAt / PER)
        level = refills ? Math.min(limit, level + ((now - levelAt) * limit) / PER) : isNewWindow ? limit : level
        levelAt = now
        sent++
        const fits = level >= amount
        if (fits) [level, used] = [level - amount, used + amount]
        else rejected++
        const timeUntil = (wanted: number) => (refills ? ((wanted - level) * PER) / limit : PER - (now % PER))
        const wait = fits ? {} : { "retry-after": `${Math.ceil(timeUntil(amount) / 1000)}` }
        return {
          status: fits ? 200 : 429,
          headers: { ...headers(limit, Math.floor(level), timeUntil(limit), now), ...wait }
        }
      }
      for (let call = 0; call < 150 * windows; call++) {
        const amount = size === 1 ? 1 : Math.round(size * (0.5 + random()))
        const work = Effect.sleep(random() * 10).pipe(
          Effect.andThen(Effect.map(Clock.currentTimeMillis, (now) => serve(amount, now))),
          Effect.tap(Effect.sleep(latency * (0.5 + random())))
        )
        yield* start(limiter.protect(work, { cost: hasCosts ? amount : undefined }))
        yield* advance(PER / 150)
      }
      expect(used / (limit * (windows + Number(refills)))).toBeGreaterThan(0.95)
      expect(rejected / sent).toBeLessThan(0.01)
    })
  )

  it.effect.each([undefined, 1000])("do not put a neighbour's use down to a quiet caller (cost %s)", (cost) =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("api", { limit: 100 })
      const call = limiter.protect(answer(200, openAi("tokens")(1_000_000, 400_000, 36_000)), { cost })
      for (let index = 0; index < 50; index++) {
        yield* call
        yield* advance(5000)
      }
      expect((yield* limiter.snapshot).totals.calls.success).toBe(50)
    })
  )

  it.effect("learn from a 429 that each call takes a third of the quota", () =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("api", { limit: 100 })
      const count = { left: 30_000, served: 0, rejected: 0 }
      const call = Effect.suspend(() => {
        const fits = count.left >= 10_000
        count[fits ? "served" : "rejected"]++
        if (fits) count.left -= 10_000
        const headers = openAi("tokens")(30_000, count.left, (30_000 - count.left) * 2)
        return answer(fits ? 200 : 429, { ...headers, ...(!fits && { "retry-after": "1" }) })
      })
      for (let second = 0; second < 500; second++) {
        yield* Effect.ignore(limiter.protect(call))
        yield* advance(1000)
        count.left = Math.min(30_000, count.left + 500)
      }
      expect(count.served).toBeGreaterThanOrEqual(25)
      expect(count.rejected).toBeLessThanOrEqual(2)
    })
  )

  it.effect("never raise the pace above the configured limit", () =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("api", { limit: 1 })
      yield* limiter.protect(answer(200, openAi("requests")(10_000, 9999, 6)))
      expect(yield* outcome(limiter.protect(ok))).toBe("RateLimited")
    })
  )

  it.effect.each([
    openAi("requests")(1, 0, 1e14),
    openAi("tokens")(1, 0, 1e14),
    ietf(1, 0, 1e14),
    { "x-ratelimit-remaining": "0", "x-ratelimit-reset": "99999999999" },
    { "x-ratelimit-remaining": "0", "x-ratelimit-reset": "30" }
  ])("that are absurd, or never come again, are forgotten (%#)", (headers) =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make("api", { limit: 100, maxWait: "1000000 weeks" })
      yield* limiter.protect(answer(200, headers))
      const calls = yield* Effect.replicateEffect(start(limiter.protect(ok)), 1)
      expect(status(calls[0]!)).toBe("running")
      yield* advance(180_000)
      yield* Fiber.joinAll(calls)
      yield* limiter.protect(ok)
      expect((yield* limiter.snapshot).rateLimit.available).toBe(99)
    })
  )
})
