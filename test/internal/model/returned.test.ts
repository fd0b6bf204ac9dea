// A response that work gives as its value, under a policy with no `classify`.
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { HttpClientRequest, HttpClientResponse } from "effect/http"
import { Fallback, LastKnownGood, Policy } from "../../../src/index.ts"
import { idempotent, scripted, timed } from "../../support.ts"

const KINDS = {
  fetch: (response: Response) => response,
  "Effect's client": (response: Response) =>
    HttpClientResponse.fromWeb(HttpClientRequest.post("http://api.test"), response)
}

describe.each(Object.entries(KINDS))("a response of %s", (_, wrap) => {
  /** Each has a body that never ends. `cancelled` gets the place of those that were cancelled. */
  const replies = (...statuses: ReadonlyArray<number>) => {
    const cancelled: Array<number> = []
    const all = statuses.map((status, index) =>
      wrap(new Response(new ReadableStream({ cancel: () => void cancelled.push(index) }), { status }))
    )
    return {
      all,
      cancelled,
      ...scripted(...(all.map((each) => Effect.succeed(each)) as [Effect.Effect<(typeof all)[0]>]))
    }
  }

  it.effect.each([
    [[503, 500, 200], 2, "success"],
    [[503, 503, 503], 2, "failure"],
    [[404], 0, "ignored"],
    // The first may have landed, so the caller gets it.
    [[500, 409], 0, "failure"]
  ] as const)("%j: the caller gets one whole, and the rest are cancelled", ([statuses, kept, counted]) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {} })
      const { all, call, cancelled, starts } = replies(...statuses)
      const { exit } = yield* timed(policy.protect(call, idempotent))
      expect(yield* exit).toBe(all[kept])
      expect(starts).toHaveLength(statuses.length)
      expect(cancelled).toEqual([...statuses.keys()].filter((index) => index !== kept))
      expect((yield* policy.snapshot).totals.calls[counted]).toBe(1)
    })
  )

  it.effect("is whole if the circuit opens before its retry", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: { backoff: { base: 100, jitter: "none" } }, circuitBreaker: {} })
      const { call, cancelled, starts } = replies(503, 200)
      yield* Effect.forkChild(Effect.delay(policy.circuit.forceOpen, 1))
      const { exit } = yield* timed(policy.protect(call, idempotent))
      expect((yield* exit).status).toBe(503)
      expect([starts.length, cancelled]).toEqual([1, []])
    })
  )

  it.effect("is whole if a policy further in refuses its retry", () =>
    Effect.gen(function* () {
      const outer = yield* Policy.make("outer", { retry: {} })
      const inner = yield* Policy.make("inner", { rateLimit: { limit: 1, per: "1 hour" } })
      const { all, call, cancelled } = replies(503, 200)
      const { exit } = yield* timed(outer.protect(inner.protect(call), idempotent))
      expect(yield* exit).toBe(all[0])
      expect([(yield* outer.snapshot).totals.attempts, cancelled]).toEqual([2, []])
    })
  )

  it.effect("is cancelled if its caller leaves during the retry", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {} })
      const { call, cancelled } = replies(503)
      const work = Effect.flatMap(Policy.attempt, (attempt) => (attempt === 1 ? call : Effect.never))
      yield* timed(Effect.timeoutOption(policy.protect(work, idempotent), "10 seconds"))
      expect(cancelled).toEqual([0])
    })
  )

  it.effect("opens the circuit", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { circuitBreaker: {} })
      yield* Effect.replicateEffect(Effect.ignore(policy.protect(replies(503).call)), 40)
      expect((yield* policy.snapshot).circuitBreaker.state).toBe("Open")
    })
  )

  it.effect.each([
    [503, true],
    [404, false]
  ] as const)("%j is down or not for a fallback, which cancels what it replaces", ([status, isDown]) =>
    Effect.gen(function* () {
      const memory = yield* LastKnownGood.make<unknown>("memory")
      yield* memory.protect(Effect.succeed("good"), "key")
      const { all, call, cancelled } = replies(status, status)
      const handled = yield* Fallback.whenDown(call, "f", (down) => Effect.succeed(down.status))
      const { stale } = yield* memory.protect(call, "key")
      expect([handled, stale, cancelled]).toEqual(isDown ? [status, true, [0, 1]] : [all[0], false, []])
    })
  )

  it.effect("is a success if `classify` says so, for a fallback too", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {}, classify: () => "success" })
      const { all, call } = replies(503)
      expect(yield* Fallback.whenDown(policy.protect(call, idempotent), "f", () => Effect.void)).toBe(all[0])
    })
  )
})

it.effect("a value that only has a status is the user's own data", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry: {} })
    const throwing = Object.defineProperty({}, "status", { get: () => JSON.parse("") })
    for (const value of [{ status: 503, headers: {} }, { statusCode: 500, headers: {}, body: "" }, throwing]) {
      yield* policy.protect(Effect.succeed(value), idempotent)
    }
    expect((yield* policy.snapshot).totals).toMatchObject({ attempts: 3, calls: { success: 3 } })
  })
)
