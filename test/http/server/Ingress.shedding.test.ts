// What Ingress does around the door. The door's own decisions are tested in test/node/shedding.
import { describe, expect, it } from "@effect/vitest"
import { Deferred, Duration, Effect, Fiber, Layer, Logger, Metric, References } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { HealthRoutes, Ingress } from "../../../src/http/index.ts"
import { Bulkhead, Deadline, Health, Policy, Priority } from "../../../src/index.ts"
import { watchingDoor } from "../../../src/internal/health/shedding.ts"
import { CurrentDoor } from "../../../src/internal/model/Door.ts"
import { EventLoop } from "../../../src/node/index.ts"
import { advance, start } from "../../support.ts"
import { get, loopback, ok, serve, urlOf } from "../serving.ts"
import { block } from "../../process.ts"

const level = Effect.map(Priority.current, (level) => HttpServerResponse.text(level))
const claiming = (level: string) => ({ "x-request-priority": level })
const doorThat = (wait: (rank: number) => Effect.Effect<boolean>) =>
  Layer.effect(CurrentDoor, watchingDoor({ tryEnter: () => false, wait }))

describe("priority", () => {
  const priority: Ingress.Options["priority"] = ({ headers }) => (headers.plan === "free" ? "low" : undefined)

  it.effect.each([
    [{}, claiming("critical"), "normal"],
    [{ readPriority: true }, claiming("critical"), "critical"],
    [{ readPriority: true }, claiming("High"), "high"],
    [{ readPriority: true }, claiming("urgent"), "normal"],
    [{ priority }, { plan: "free" }, "low"],
    [{ priority, readPriority: true }, { plan: "free", ...claiming("critical") }, "low"],
    [{ priority, readPriority: true }, claiming("critical"), "critical"]
  ] as const)("with %j and the headers %j is %s", ([options, headers, expected]) =>
    Effect.gen(function* () {
      const url = yield* serve(Layer.provide(HttpRouter.add("GET", "/", level), Ingress.layer(options)))
      expect((yield* get(url, headers)).body).toBe(expected)
    })
  )

  it.effect("that is no level is a defect", () =>
    Effect.gen(function* () {
      const ingress = Ingress.layer({ priority: () => "urgent" as never })
      expect((yield* get(yield* serve(Layer.provide(HttpRouter.add("GET", "/", level), ingress)))).status).toBe(500)
    })
  )
})

it.effect("sheds by rank, counts it, and never sheds a probe", () =>
  Effect.gen(function* () {
    const routes = Layer.merge(HttpRouter.add("GET", "/", ok), HealthRoutes.layer()).pipe(
      Layer.provide(Ingress.layer({ readPriority: true })),
      Layer.provide([doorThat((rank) => Effect.succeed(rank === 3)), Health.layer()])
    )
    const url = yield* serve(routes)
    expect(yield* get(url)).toMatchObject({ status: 503, headers: { "retry-after": "1" }, body: { status: 503 } })
    const others = yield* Effect.all([get(url, claiming("critical")), get(`${url}/livez`), get(`${url}/readyz`)])
    expect(others.map(({ status }) => status)).toEqual([200, 200, 200])
    const shed = (yield* Metric.snapshot).filter(({ id }) => id === "resilience_requests_shed_total")
    expect(shed.map(({ state }) => (state as { count: number }).count)).toEqual([0, 1, 0, 0])
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
)

it.effect.each([
  [300, 700],
  [1000, 504]
])("counts %d ms at the door against the caller's second", ([wait, expected]) =>
  Effect.gen(function* () {
    const isWaiting = yield* Deferred.make<void>()
    const door = doorThat(() =>
      Effect.andThen(Deferred.succeed(isWaiting, undefined), Effect.as(Effect.sleep(wait!), true))
    )
    const left = Effect.map(Deadline.remaining, (left) => HttpServerResponse.text(String(Duration.toMillis(left))))
    const url = yield* serve(HttpRouter.add("GET", "/", left).pipe(Layer.provide(Ingress.layer()), Layer.provide(door)))
    const request = yield* start(get(url, { "grpc-timeout": "1S" }))
    yield* Deferred.await(isWaiting)
    yield* advance(wait!)
    const { body, status } = yield* Fiber.join(request)
    expect(status === 200 ? Number(body) : status).toBe(expected)
  })
)

it.effect.each([
  [{ "grpc-timeout": "1S" }, 1000, 504],
  [{}, 5000, 200]
] as const)("with the headers %j, waits for a request's tenant for %d ms", ([headers, wait, expected]) =>
  Effect.gen(function* () {
    const isWaiting = yield* Deferred.make<void>()
    const tenant = () => Effect.andThen(Deferred.succeed(isWaiting, undefined), Effect.never)
    const ingress = Ingress.layer({ policy: yield* Policy.make("front", { deadline: 5000 }), tenant })
    const request = yield* start(get(yield* serve(Layer.provide(HttpRouter.add("GET", "/", ok), ingress)), headers))
    yield* Deferred.await(isWaiting)
    yield* advance(wait)
    expect((yield* Fiber.join(request)).status).toBe(expected)
  })
)

it.effect("names the policy and the reason in the log line of a request that it sheds, and in no other", () =>
  Effect.gen(function* () {
    const lines: Array<Record<string, unknown>> = []
    const logger = Logger.make(({ fiber }) => lines.push(fiber.getRef(References.CurrentLogAnnotations)))
    const policy = yield* Bulkhead.make("front", { maxConcurrent: 1 })
    const routes = HttpRouter.add("GET", "/", ok).pipe(
      Layer.provide(Ingress.layer({ policy, readPriority: true })),
      Layer.provide(doorThat((rank) => Effect.succeed(rank > 0)))
    )
    const server = HttpRouter.serve(routes, { disableListenLog: true }).pipe(Layer.provideMerge(loopback()))
    const url = urlOf(yield* Layer.build(Layer.provide(server, Logger.layer([logger]))))
    yield* get(url, claiming("low"))
    yield* get(url)
    yield* start(policy.protect(Effect.never))
    yield* get(url)
    expect(lines.map((line) => [line["http.status"], line["resilience.policy"], line["resilience.reason"]])).toEqual([
      [503, "EventLoop", "Overloaded"],
      [200, undefined, undefined],
      [503, "front", "BulkheadFull:queueFull"]
    ])
  })
)

it.live.each([
  [true, 1],
  [false, 5]
] as const)("with `shed: %s`, starts a critical request that arrives sixth at index %d", ([shed, index]) =>
  Effect.gen(function* () {
    const started: Array<string> = []
    const compute = Effect.map(Priority.current, (level) => {
      started.push(level)
      block(10)
      return ok
    })
    const routes = HttpRouter.add("GET", "/", compute).pipe(
      Layer.provide(Ingress.layer({ readPriority: true })),
      Layer.provide(EventLoop.layer({ shed }))
    )
    const { dispose, handler } = HttpRouter.toWebHandler(routes, { disableLogger: true })
    yield* Effect.addFinalizer(() => Effect.promise(dispose))
    const send = (level: string) => handler(new Request("http://localhost/", { headers: claiming(level) }))
    yield* Effect.promise(() => send("normal"))
    yield* Effect.sleep(1)
    started.length = 0
    yield* Effect.promise(() => Promise.all([...Array(5).fill("normal"), "critical"].map(send)))
    // The first may start before the others have arrived.
    expect(Math.max(1, started.indexOf("critical"))).toBe(index)
  })
)
