import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Tenant } from "effect-resilience"
import { outcome, start } from "../../support.ts"
import { begin, letGo, makePool, newFlags } from "./workerSupport.ts"

it.live("gives a quiet tenant the next worker, though a noisy one has filled the queue", () =>
  Effect.gen(function* () {
    const pool = yield* makePool({ isolation: "thread", maxQueue: 3 })
    const flags = newFlags()
    yield* Tenant.with(begin(pool, "hold", flags), "noisy")
    const ended: Array<string> = []
    const call = (tenant: string) =>
      outcome(Tenant.with(pool.run("double", 1), tenant)).pipe(
        Effect.map((result) => ended.push(`${tenant} ${String(result)}`)),
        start
      )
    const calls = yield* Effect.forEach(["noisy", "noisy", "noisy", "quiet"], call)
    letGo(flags)
    yield* Fiber.joinAll(calls)
    expect(ended).toEqual(["noisy BulkheadFull", "quiet 2", "noisy 2", "noisy 2"])
  })
)
