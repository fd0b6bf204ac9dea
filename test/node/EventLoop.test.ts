import { afterEach, beforeEach, describe, expect, it, vi } from "@effect/vitest"
import { Duration, Effect, Layer, Schedule } from "effect"
import { HttpRouter, HttpServerRequest } from "effect/http"
import { Ingress } from "../../src/http/index.ts"
import { Health } from "../../src/index.ts"
import { EventLoop } from "../../src/node/index.ts"
import { ok } from "../http/serving.ts"
import { advance, logsOf, outcome, start } from "../support.ts"
import { block } from "../process.ts"

describe("on a scripted loop", () => {
  let now = 0
  beforeEach(() => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] })
    vi.spyOn(performance, "now").mockImplementation(() => now)
  })
  afterEach(() => void vi.useRealTimers().restoreAllMocks())

  /** The timer, due every 50 ms, gets its turn `times` times, `millis` apart. */
  const turns = (times: number, millis: number) =>
    Effect.sync(() => {
      for (let turn = 0; turn < times; turn++) {
        now += millis
        vi.advanceTimersToNextTimer()
      }
    })

  it.effect.each([2000, 60_000])("lets one pause of %d ms pass", (millis) =>
    Effect.gen(function* () {
      yield* turns(1, millis)
      expect(yield* outcome(EventLoop.check)).toBe(undefined)
    }).pipe(Effect.provide(EventLoop.layer()))
  )

  it.effect("does not count freezes that came while it was idle", () =>
    Effect.gen(function* () {
      vi.spyOn(performance, "eventLoopUtilization").mockImplementation(() => ({ idle: now, active: 0, utilization: 0 }))
      const frozen = Effect.andThen(turns(5, 6000), EventLoop.delay)
      expect(Duration.toMillis(yield* Effect.provide(frozen, EventLoop.layer()))).toBe(0)
    })
  )

  it.effect("fails when a few long blocks take most of the time, and recovers", () =>
    Effect.gen(function* () {
      for (let block = 0; block < 5; block++) yield* Effect.andThen(turns(1, 1000), turns(5, 50))
      expect(Duration.toMillis(yield* EventLoop.delay)).toBe(350)
      expect((yield* Effect.flip(EventLoop.check)).message).toBe("The event loop runs 350ms late; the limit is 100ms")
      yield* turns(50, 50)
      expect(yield* outcome(EventLoop.check)).toBe(undefined)
    }).pipe(Effect.provide(EventLoop.layer()))
  )

  it.effect("forgets a day's suspension within its window, and leaves no timer", () =>
    Effect.gen(function* () {
      const wake = Effect.all([turns(1, 86_400_000), turns(100, 50)]).pipe(Effect.andThen(EventLoop.delay))
      expect(Duration.toMillis(yield* Effect.provide(wake, EventLoop.layer()))).toBe(0)
      expect(vi.getTimerCount()).toBe(0)
    })
  )
})

it.live("makes a really blocked process unready, and ready again by itself", () =>
  Effect.gen(function* () {
    for (let round = 0; round < 2; round++) {
      block(600)
      yield* Effect.sleep(6)
    }
    expect((yield* Health.report).findings).toMatchObject([{ status: "unready", name: "eventLoop" }])
    yield* Effect.repeat(Health.report, { until: ({ status }) => status === "ready", schedule: Schedule.spaced(20) })
  }).pipe(
    Effect.provide(
      Layer.provide(Health.layer({ checks: { eventLoop: EventLoop.check } }), EventLoop.layer({ window: 500 }))
    )
  )
)

it.effect("tells health and the log of the requests that it sheds", () =>
  Effect.gen(function* () {
    const blocking = Effect.sync(() => (block(10), ok))
    const app = yield* HttpRouter.toHttpEffect(Layer.provide(HttpRouter.add("GET", "/", blocking), Ingress.layer()))
    const request = HttpServerRequest.fromWeb(new Request("http://localhost/"))
    const answer = Effect.provideService(app, HttpServerRequest.HttpServerRequest, request)
    // One burst would be worked off whole, so requests keep coming, three for each that starts.
    let shed = 0
    const send = start(Effect.map(answer, ({ status }) => (shed += Number(status === 503))))
    const turn = Effect.promise(() => new Promise((resolve) => setImmediate(resolve)))
    const round = Effect.andThen(Effect.replicateEffect(send, 3), turn)
    yield* Effect.repeat(round, { until: () => shed >= 10, times: 2000 })
    yield* advance(10_000)
    expect(yield* (yield* Health.make()).report).toMatchObject({
      status: "degraded",
      findings: [{ name: "EventLoop", reason: "requestsShed", message: expect.stringContaining("were shed") }]
    })
  }).pipe(
    Effect.provide(EventLoop.layer()),
    logsOf,
    Effect.map((logs) => expect(logs).toEqual([expect.stringMatching(/^Warn: .*were shed for want of CPU/)]))
  )
)
