// The workers here are pretended, so that their starts take virtual time.
import { expect, it, vi } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { onTestFinished } from "vitest"
import { Tenant } from "../../../src/index.ts"
import { WorkerBulkhead } from "../../../src/node/index.ts"
import { ISOLATIONS } from "../../../src/node/internal/workers/options.ts"
import { advance, start, status } from "../../support.ts"

const task = { input: Schema.Void, output: Schema.Void }
const tasks = { quick: task, slow: task, exit: task, spin: task }

const START = 750

const pretendWorkers = Effect.map(Effect.context<never>(), (context) => {
  const later = (millis: number, run: () => void) => Effect.runForkWith(context)(Effect.delay(Effect.sync(run), millis))
  const spy = vi.spyOn(ISOLATIONS.process, "start").mockImplementation((_, worker) => {
    const exit = () => queueMicrotask(() => worker.exited("exit", undefined))
    let taken = 0
    later(START, () => worker.receive("ready"))
    return {
      send: (message) => {
        taken++
        if (typeof message === "string") exit()
        else if (message[1] === "exit") later(5, () => worker.exited("exit", undefined))
        else if (message[1] !== "spin") later(message[1] === "slow" ? 900 : 5, () => worker.receive(["value"]))
      },
      taken: () => taken,
      keepAlive: () => {},
      kill: exit
    }
  })
  onTestFinished(() => spy.mockRestore())
})

/** Two tenants each send five tasks a second to two workers. Tells which of the quiet one's calls did not succeed. */
const lostBeside = (harm: keyof typeof tasks) =>
  Effect.gen(function* () {
    yield* pretendWorkers
    const module = new URL("file:///unused.js")
    const pool = yield* WorkerBulkhead.make("pool", { tasks, module, maxThreads: 2, minThreads: 2, timeout: 1000 })
    yield* advance(START)
    const calls = []
    for (let round = 0; round < 100; round++) {
      calls.push(yield* start(Tenant.with(pool.run("quick", undefined), "quiet")))
      yield* advance(70)
      yield* start(Tenant.with(pool.run(harm, undefined), "harmful"))
      yield* advance(130)
    }
    yield* advance(5000)
    return calls.flatMap((call, round) => (status(call) === undefined ? [] : [round]))
  })

it.effect.each(["slow", "exit"] as const)("serves a quiet tenant beside one whose tasks are harmful (%s)", (harm) =>
  Effect.map(lostBeside(harm), (lost) => expect(lost).toEqual([]))
)

it.effect("keeps a worker free for a quiet tenant, once a kill and a start have outlasted its queue", () =>
  Effect.map(lostBeside("spin"), (lost) => expect(lost.length).toBeLessThanOrEqual(3))
)
