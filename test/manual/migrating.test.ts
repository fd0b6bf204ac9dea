// The recipes in docs/migrating.md, held against the real cockatiel and opossum.
import * as cockatiel from "cockatiel"
import { Effect, Random } from "effect"
import Opossum from "opossum"
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest"
import { Policy } from "../../src/index.ts"

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

type Execute = (work: () => Promise<unknown>) => Promise<unknown>
type Call = { readonly after: number; readonly fails: boolean }

/** Makes the calls one after another. Gives, for each, whether it reached the dependency. */
const reached = async (execute: Execute, calls: ReadonlyArray<Call>) => {
  const results: Array<boolean> = []
  for (const { after, fails } of calls) {
    await vi.advanceTimersByTimeAsync(after)
    let ran = false
    await execute(async () => {
      ran = true
      if (fails) throw new Error("down")
    }).catch(() => {})
    results.push(ran)
  }
  return results
}

const withPolicy = <A>(options, use: (execute: Execute) => Promise<A>) =>
  Effect.runPromise(
    Effect.scoped(
      Effect.flatMap(Policy.make("recipe", options), (policy) =>
        Effect.promise(() => use((work) => Effect.runPromise(policy.tryPromise(work, { idempotent: true }))))
      )
    )
  )

const ours = (circuitBreaker, calls: ReadonlyArray<Call>) =>
  withPolicy({ circuitBreaker }, (execute) => reached(execute, calls))

const cockatiels = (breaker: cockatiel.IBreaker, calls: ReadonlyArray<Call>) => {
  const policy = cockatiel.circuitBreaker(cockatiel.handleAll, { halfOpenAfter: 1000, breaker })
  return reached((work) => policy.execute(work), calls)
}

const repeated = (count: number, call: Call) => Array.from({ length: count }, () => call)

/** Ten good calls, an outage that outlasts several trials, and a recovery. */
const outage = [
  ...repeated(10, { after: 70, fails: false }),
  ...repeated(60, { after: 70, fails: true }),
  ...repeated(40, { after: 70, fails: false })
]

describe("ConsecutiveBreaker", () => {
  const recipe = (n: number) => ({ window: { calls: n }, minimumCalls: n, failurePercent: 100, openFor: 1000 })
  const randomCalls = (seed: number) =>
    Effect.map(Random.next, (chance) => ({ after: 70, fails: chance < 0.7 })).pipe(
      Effect.replicateEffect(300),
      Random.withSeed(seed),
      Effect.runSync
    )

  it.each([1, 2, 3, 5, 8])("of %i lets the same calls through", async (n) => {
    const calls = randomCalls(n)
    const expected = await cockatiels(new cockatiel.ConsecutiveBreaker(n), calls)
    expect(expected).toContain(false)
    expect(await ours({ ...recipe(n), trialCalls: 1 }, calls)).toEqual(expected)
  })

  it("lets more through without trialCalls: 1", async () => {
    const count = (results: Array<boolean>) => results.slice(0, 70).filter(Boolean).length
    const expected = await cockatiels(new cockatiel.ConsecutiveBreaker(5), outage)
    expect(count(await ours(recipe(5), outage))).toBeGreaterThan(count(expected))
  })
})

// These peers open above the threshold and we open at it, so one more percent gives their decisions.
describe("an outage", () => {
  const common = { failurePercent: 51, openFor: 1000, trialCalls: 1 }

  it("goes as under CountBreaker", async () => {
    const expected = await cockatiels(new cockatiel.CountBreaker({ threshold: 0.5, size: 10 }), outage)
    expect(expected).toContain(false)
    expect(await ours({ ...common, window: { calls: 10 }, minimumCalls: 10 }, outage)).toEqual(expected)
  })

  it("goes as under SamplingBreaker", async () => {
    const breaker = new cockatiel.SamplingBreaker({ threshold: 0.5, duration: 10_000, minimumRps: 3 })
    const expected = await cockatiels(breaker, outage)
    expect(expected).toContain(false)
    expect(await ours({ ...common, window: { time: 10_000 }, minimumCalls: 30 }, outage)).toEqual(expected)
  })

  it("goes as under opossum", async () => {
    const options = { errorThresholdPercentage: 50, volumeThreshold: 10, resetTimeout: 1000 }
    const breaker = new Opossum((work: () => Promise<unknown>) => work(), options)
    const expected = await reached((work) => breaker.fire(work), outage)
    breaker.shutdown()
    expect(expected).toContain(false)
    expect(await ours({ ...common, window: { time: 10_000 }, minimumCalls: 10 }, outage)).toEqual(expected)
  })
})

describe("the waits between attempts", () => {
  const waits = async (execute: Execute) => {
    const starts: Array<number> = []
    const call = execute(() => Promise.reject(new Error(String(starts.push(Date.now()))))).catch(() => {})
    await vi.advanceTimersByTimeAsync(600_000)
    await call
    return starts.slice(1).map((start, index) => start - starts[index]!)
  }
  const oursWith = (backoff) => withPolicy({ retry: { maxAttempts: 9, backoff } }, waits)
  const cockatielsWith = (backoff) => {
    const policy = cockatiel.retry(cockatiel.handleAll, { maxAttempts: 8, backoff })
    return waits((work) => policy.execute(work))
  }

  it("are those of ConstantBackoff, with one more in maxAttempts", async () => {
    const expected = await cockatielsWith(new cockatiel.ConstantBackoff(300))
    expect(expected).toHaveLength(8)
    expect(await oursWith({ base: 300, factor: 1, jitter: "none" })).toEqual(expected)
  })

  it("are those of ExponentialBackoff with no jitter", async () => {
    const backoff = new cockatiel.ExponentialBackoff({ generator: cockatiel.noJitterGenerator, maxDelay: 5000 })
    expect(await oursWith({ base: 128, max: 5000, jitter: "none" })).toEqual(await cockatielsWith(backoff))
  })

  it("stay within half of the base, as with Resilience4j's ofRandomized", async () => {
    const seen = await oursWith({ base: 500, factor: 1, jitter: { percent: 50 } })
    expect(seen.filter((wait) => wait >= 250 && wait <= 751)).toHaveLength(8)
    expect(new Set(seen).size).toBeGreaterThan(1)
  })
})

it("a bulkhead admits as many calls as cockatiel's", async () => {
  const served = async (execute: Execute) => {
    const slow = () => new Promise((resolve) => setTimeout(resolve, 100))
    const calls = Promise.allSettled(Array.from({ length: 40 }, () => execute(slow)))
    await vi.advanceTimersByTimeAsync(1000)
    return (await calls).map(({ status }) => status)
  }
  const peer = cockatiel.bulkhead(20, 10)
  const expected = await served((work) => peer.execute(work))
  expect(expected).toContain("rejected")
  expect(await withPolicy({ bulkhead: { maxConcurrent: 20, maxQueue: 10 } }, served)).toEqual(expected)
})
