import { describe, expect, it } from "@effect/vitest"
import { Context, Duration, Effect, Exit, Fiber, Layer, Schedule, Scope } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { connect, createServer } from "node:net"
import { HealthRoutes, Ingress } from "../../../src/http/index.ts"
import { Health } from "../../../src/index.ts"
import { NodeTransport } from "../../../src/node/index.ts"
import { advance, start } from "../../support.ts"
import { lacksNginx, listen, nginxBefore } from "../nginx.ts"
import { get, loopback, ok, quiet, urlOf } from "../serving.ts"

describe("while draining, every response closes its connection", () => {
  const routes = Layer.merge(HttpRouter.add("GET", "/", ok), HttpRouter.add("GET", "/bug", Effect.die("bug")))
  const probed = HttpRouter.serve(Layer.merge(routes, HealthRoutes.layer()), quiet)
  const draining = Health.withDraining(1000)

  it.effect.each([
    ["with no probes on that server", HttpRouter.serve(routes, quiet).pipe(draining, Layer.provideMerge(loopback()))],
    ["with probes", probed.pipe(draining, Layer.provideMerge(loopback()))],
    ["with the server provided first", probed.pipe(Layer.provideMerge(loopback()), draining)]
  ] as const)("%s", ([, server]) =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const url = urlOf(yield* Layer.buildWithScope(Layer.provide(server, Health.layer()), scope))
      const said = Effect.forEach(["/", "/bug", "/missing"], (path) =>
        Effect.map(get(url + path, { connection: "keep-alive" }), ({ headers }) => headers.connection)
      )
      expect(yield* said).toEqual(["keep-alive", "keep-alive", "keep-alive"])
      const closing = yield* start(Scope.close(scope, Exit.void))
      yield* advance(1)
      expect(yield* said).toEqual(["close", "close", "close"])
      yield* advance(999)
      yield* Fiber.join(closing)
    })
  )
})

const until = <E>(condition: Effect.Effect<boolean, E>) =>
  Effect.repeat(condition, { until: (met) => met, schedule: Schedule.spaced(5) })

/** Like a Kubernetes Service: it balances connections, and leaves alone those that are open. */
const balancer = (target: () => number) =>
  Effect.gen(function* () {
    const server = createServer((client) => {
      const instance = connect(target(), "127.0.0.1")
      client.pipe(instance).pipe(client)
      instance.on("error", () => client.destroy())
      client.on("error", () => instance.destroy())
    })
    yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
    return yield* listen(server)
  })

it.live.skipIf(lacksNginx)("a rolling restart behind nginx loses no POST, and ends on time", () =>
  Effect.gen(function* () {
    const drainTime = 1500
    const handled: Array<number> = []
    const launch = (version: number) =>
      Effect.gen(function* () {
        const order = Effect.sync(() => (handled.push(version), HttpServerResponse.text("ordered")))
        const route = Layer.provide(HttpRouter.add("POST", "/", Effect.delay(order, 20)), Ingress.layer())
        const server = HttpRouter.serve(Layer.merge(route, HealthRoutes.layer()), quiet).pipe(
          Health.withDraining(drainTime),
          Layer.provideMerge([Health.layer(), loopback()])
        )
        const scope = yield* Scope.fork(yield* Effect.scope)
        const context = yield* Layer.buildWithScope(server, scope)
        const stop = Scope.close(scope, Exit.void)
        return { port: Number(new URL(urlOf(context)).port), health: Context.get(context, Health.Health), stop }
      })

    let serving = yield* launch(1)
    const url = yield* nginxBefore(yield* balancer(() => serving.port))
    const client = yield* NodeTransport.make()
    const statuses: Array<number> = []
    let isOver = false
    const post = Effect.flatMap(client.post(url), ({ status, text }) => Effect.map(text, () => statuses.push(status)))
    const load = yield* start(
      Effect.replicateEffect(Effect.repeat(post, { until: () => isOver }), 8, { concurrency: 8 })
    )

    for (const version of [2, 3]) {
      yield* until(Effect.sync(() => handled.filter((each) => each === version - 1).length > 50))
      const [old, next] = [serving, yield* launch(version)]
      const stopping = yield* start(Effect.timed(old.stop))
      yield* until(Effect.map(old.health.report, ({ status }) => status === "unready"))
      // A balancer takes a while to notice.
      yield* Effect.sleep(200)
      serving = next
      const [took] = yield* Fiber.join(stopping)
      expect(Duration.toMillis(took)).toBeLessThan(drainTime + 1000)
    }
    isOver = true
    yield* Fiber.join(load)
    expect(new Set(statuses)).toEqual(new Set([200]))
    expect(handled.length).toBe(statuses.length)
    expect(handled.at(-1)).toBe(3)
  })
)
