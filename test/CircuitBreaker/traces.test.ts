// Decisions recorded from Resilience4j 2.4.0 on a controlled clock. In a trace, `50,2080,s,+C` means: wait 50 ms,
// then make a call that takes 2,080 ms and ends in success (s), failure (f) or an ignored error (i). It was
// admitted (+) or refused (-), and the circuit was then closed (C), open (O) or half-open (H).
import { readFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { CircuitBreaker } from "../../src/index.ts"
import { advance, outcome } from "../support.ts"

const traces = readFileSync(new URL("../fixtures/breaker-traces.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))

const endings: Record<string, Effect.Effect<void, unknown>> = {
  s: Effect.void,
  f: Effect.fail("down"),
  i: Effect.fail({ isRetryable: false })
}

for (const [index, trace] of traces.entries()) {
  it.effect(`decides as Resilience4j does in trace ${index + 1}`, () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("traced", {
        window: trace.windowCalls ? { calls: trace.windowCalls } : { time: trace.windowSeconds * 1000 },
        minimumCalls: trace.minimumCalls,
        failurePercent: trace.failurePercent,
        slowPercent: trace.slowPercent,
        slowCall: trace.slowMillis,
        openFor: trace.openMillis,
        trialCalls: trace.trialCalls
      })
      const decided: Array<string> = []
      for (const call of trace.calls.split(" ")) {
        const [wait, takes, ending] = call.split(",")
        yield* advance(Number(wait))
        const result = yield* outcome(breaker.protect(Effect.andThen(advance(Number(takes)), endings[ending]!)))
        const { state } = (yield* breaker.snapshot).circuitBreaker
        decided.push(`${wait},${takes},${ending},${result === "CircuitOpen" ? "-" : "+"}${state[0]}`)
      }
      expect(decided).toEqual(trace.calls.split(" "))
    })
  )
}
