import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { CircuitBreaker, RateLimiter } from "../../../src/index.ts"
import { BreakerGate, coreOf, RateGate } from "../../../src/internal/kit.ts"
import { outcome } from "../../support.ts"

it.effect("a breaker passes on an operator's orders, but not its fleet's", () =>
  Effect.gen(function* () {
    const breaker = yield* CircuitBreaker.make("b", {})
    const orders: Array<string> = []
    const gate = coreOf(breaker)!.gate(BreakerGate)!
    gate.onOrder = () => orders.push(gate.breaker.state)
    yield* breaker.circuit.forceOpen
    yield* breaker.circuit.reset
    gate.obey({ state: "Open", until: Infinity }, 0)
    gate.obey("Reset", 0)
    expect(orders).toEqual(["Open", "Closed"])
  })
)

it.effect("a rate limit reports refused calls as demand too", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("r", { limit: 1 })
    let asked = 0
    coreOf(limiter)!.gate(RateGate)!.onAsk = () => (asked++, 0)
    const call = outcome(limiter.protect(Effect.succeed("ok")))
    expect([yield* call, yield* call, asked]).toEqual(["ok", "RateLimited", 2])
  })
)
