// What a policy with no `classify` does with one call, beside what it should do.
// It is outside `clients/`, where "effect" would be the older one that Prisma installs.
import assert from "node:assert/strict"
import { Duration, Effect, Exit, Option, References, type Scope } from "effect"
import { ResilientClient } from "../src/http/index.ts"
import { CircuitOpen, Fallback, findRefusal, Policy } from "../src/index.ts"
import { judge } from "../src/internal/model/verdict/judge.ts"

export type Call = () => PromiseLike<unknown>

const answer = { attempts: 1, counted: "ignored", isDown: false, isDependencysFault: false }
const failure = { attempts: 2, counted: "failure", isDown: true, isDependencysFault: false }

const EXPECTED = {
  answer,
  /** The dependency is well, and another try will probably get through. */
  contention: { ...answer, attempts: 2, isDown: true },
  /** One request can cause it. */
  failure,
  outage: { ...failure, isDependencysFault: true },
  unpaid: { ...failure, attempts: 1, isDependencysFault: true },
  aborted: { ...answer, counted: "cancelled" },
  refused: { ...answer, isDown: true }
}

export type Expected = keyof typeof EXPECTED

/** The wait that every mock asks for, in milliseconds. The policy's own backoff is 1. */
export const WAIT = 150

export const refusal = () => new CircuitOpen({ policy: "inner", retryAfter: Duration.seconds(1) })

const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) =>
  Effect.runPromise(effect.pipe(Effect.scoped, Effect.provideService(References.MinimumLogLevel, "None")))

const NO_RULES = {
  classify: undefined,
  expected: undefined,
  usual: undefined,
  clock: { currentTimeMillisUnsafe: Date.now }
}

export const check = (call: Call, expected: Expected, { waits = false } = {}) =>
  run(
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", {
        retry: { maxAttempts: 2, backoff: { base: 1 } },
        circuitBreaker: {},
        timeout: "20 seconds"
      })
      const [starts, ends]: Array<Array<number>> = [[], []]
      let last: Parameters<typeof judge>[0] | undefined
      const attempt = Effect.tryPromise(async () => (starts!.push(performance.now()), await call())).pipe(
        Effect.onExit((exit) => Effect.sync(() => void ((last = exit), ends!.push(performance.now()))))
      )
      let isDown = false
      yield* policy.protect(attempt, { idempotent: true }).pipe(
        Fallback.whenDown("f", () => Effect.sync(() => (isDown = true))),
        Effect.exit
      )
      const { attempts, calls } = (yield* policy.snapshot).totals
      const counted = Object.entries(calls).find(([, count]) => count > 0)![0]
      const result = last!._tag === "Success" ? last!.value : yield* Effect.flip(last!).pipe(Effect.orDie)
      const seen = { attempts, counted, isDown, isDependencysFault: judge(last!, NO_RULES).isDependencysFault }
      assert.deepEqual(seen, EXPECTED[expected], `${JSON.stringify(seen)} is not ${expected}: ${chainOf(result)}`)
      if (waits) assert.ok(starts![1]! - ends![0]! >= WAIT - 5, "it did not wait as long as it was asked to")
      if (expected === "refused") assert.ok(Option.isSome(findRefusal(result)))
    })
  )

/** However often it comes, bad input leaves the circuit closed. */
export const checkFlood = (call: Call) =>
  run(
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {}, circuitBreaker: {}, timeout: "5 seconds" })
      const once = policy.tryPromise(async () => await call(), { idempotent: true })
      for (let calls = 1; calls <= 30; calls++) {
        const result = yield* Effect.catch(once, Effect.succeed)
        const { circuitBreaker, totals } = yield* policy.snapshot
        const seen = [circuitBreaker.state, totals.attempts, totals.calls.ignored]
        assert.deepEqual(seen, ["Closed", calls, calls], `it was counted or repeated: ${chainOf(result)}`)
      }
    })
  )

/** One call under the manual's rule for a client whose own timeout is a bare `AbortError`. */
export const withAbortsAsFailures = (call: (signal: AbortSignal) => PromiseLike<unknown>, timeout: number) =>
  run(
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: { maxAttempts: 2, backoff: { base: 1 } }, timeout })
      let classified = 0
      yield* policy
        .tryPromise(async (signal) => await call(signal), {
          idempotent: true,
          classify: (exit) => {
            const cause = Option.getOrUndefined(Exit.findErrorOption(exit))?.cause
            classified++
            return cause instanceof Error && cause.name === "AbortError" ? "failure" : undefined
          }
        })
        .pipe(Effect.exit)
      const { attempts, calls } = (yield* policy.snapshot).totals
      return { attempts, classified, failures: calls.failure }
    })
  )

/** Gives a `fetch` under a policy that makes three attempts. */
export const withFetch = (use: (fetch: typeof globalThis.fetch) => Promise<void>) =>
  run(
    Effect.gen(function* () {
      const fetch = yield* ResilientClient.makeFetch(yield* Policy.make("p", { retry: {}, timeout: "20 seconds" }))
      yield* Effect.promise(() => use(fetch))
    })
  )

/** Enough of an error to write a row for it. */
const chainOf = (error: unknown, depth = 0): string => {
  if (!(error instanceof Object) || depth > 4) return String(error)
  const { cause, code, message, name } = error as Record<string, unknown>
  return `${JSON.stringify({ name, code, message, keys: Object.keys(error).join() })}${cause ? `\n  <- ${chainOf(cause, depth + 1)}` : ""}`
}

/** A signal that its caller aborts once `reached` says that the request is under way. */
export const abortAfter = (reached: Promise<unknown>) => {
  const controller = new AbortController()
  void reached.then(() => controller.abort())
  return controller.signal
}
