// Runs in a page, on the browser's own timers, and imports the whole core.
import { Effect } from "effect"
import * as Resilience from "effect-resilience"

const { Fallback, Policy } = Resilience

const main = Effect.gen(function* () {
  const policy = yield* Policy.make("browser", {
    retry: { maxAttempts: 2, backoff: { base: 1 } },
    circuitBreaker: { window: { calls: 2 }, openFor: "1 minute" },
    bulkhead: { maxConcurrent: 1 },
    timeout: 500 // An attempt is not counted if the page was stalled for most of it, as it can be at its start.
  })
  let aborted = 0
  const hung = Effect.promise((signal) => new Promise(() => signal.addEventListener("abort", () => aborted++)))
  const call = policy
    .protect(hung, { idempotent: true })
    .pipe(Fallback.whenUnavailable("browser", (error) => Effect.succeed(error._tag)))
  const results = [yield* call, yield* call]
  return { results, aborted, state: (yield* policy.snapshot).circuitBreaker.state }
})

Object.assign(globalThis, { Resilience, result: Effect.runPromise(Effect.scoped(main)) })
