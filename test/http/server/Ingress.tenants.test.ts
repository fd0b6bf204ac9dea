import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Logger, Schema } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { HttpApi, HttpApiEndpoint, HttpApiGroup, OpenApi } from "effect/http-api"
import { RateLimiter } from "effect/persistence"
import type { Members } from "../../../src/internal/keyed/Members.ts"
import { stateOf } from "../../../src/internal/kit.ts"
import { Ingress } from "../../../src/http/index.ts"
import { KeyedPolicy, Policy, Tenant } from "../../../src/index.ts"
import { CurrentDoor } from "../../../src/internal/model/Door.ts"
import { advance, start } from "../../support.ts"
import { get, ok, serve, until } from "../serving.ts"
import { block } from "../../process.ts"

const tenant: Ingress.Options["tenant"] = ({ headers }) => headers.tenant
const from = (url: string, tenant: string) => get(url, { tenant })
const statusesOf = (url: string, ...tenants: Array<string>) =>
  Effect.forEach(tenants, (tenant) => Effect.map(from(url, tenant), ({ status }) => status))
const whose = Effect.map(Tenant.current, (tenant) => HttpServerResponse.text(`${tenant?.id} ${tenant?.weight}`))
const twoAMinute = { rateLimit: { limit: 2, per: "1 minute" } } as const

describe("tenant", () => {
  it.effect.each([
    ["an id", () => "a", "a 1"],
    ["a weight", () => ({ id: 7, weight: 3 }), "7 3"],
    ["an effect", () => Effect.succeed("b"), "b 1"],
    ["an effect that fails", () => Effect.fail("no such token"), "undefined undefined"],
    ["null", () => null, "undefined undefined"],
    ["a list", () => ["a", "b"], "undefined undefined"],
    ["an object from a query", () => ({ $ne: "" }) as never, "undefined undefined"],
    ["no number", () => NaN, "undefined undefined"]
  ] as const)("that gives %s", ([, tenant, expected]) =>
    Effect.gen(function* () {
      const url = yield* serve(Layer.provide(HttpRouter.add("GET", "/", whose), Ingress.layer({ tenant })))
      expect((yield* get(url)).body).toBe(expected)
    })
  )

  it.effect("can use the identity that other middleware found, and is known at the door", () =>
    Effect.gen(function* () {
      class User extends Context.Service<User, string>()("User") {}
      const authentication = HttpRouter.middleware<{ provides: User }>()(Effect.provideService(User, "ada"))
      const waited: Array<string> = []
      const door = { tryEnter: () => false, wait: (_, { id }) => Effect.succeed(waited.push(id) > 0) }
      const routes = HttpRouter.add("GET", "/", whose).pipe(
        Layer.provide(Ingress.layer({ tenant: () => User.use(Effect.succeed) })),
        Layer.provide([authentication.layer, Layer.succeed(CurrentDoor, door)])
      )
      expect([(yield* get(yield* serve(routes))).body, waited]).toEqual(["ada 1", ["ada"]])
    })
  )
})

describe("a keyed quota", () => {
  const serveWith = Effect.fnUntraced(function* (
    options: Policy.Options,
    handler: Effect.Effect<HttpServerResponse.HttpServerResponse, unknown> = Effect.succeed(ok)
  ) {
    const quota = yield* KeyedPolicy.make("quotas", options)
    const policy = yield* Policy.make("front", { rateLimit: { limit: 100, per: "1 hour" } })
    const url = yield* serve(
      Layer.provide(HttpRouter.add("GET", "/", handler), Ingress.layer({ policy, tenant, quota }))
    )
    return { url, policy }
  })

  it.effect("tells each answer where it stands, and a refusal spends nothing else", () =>
    Effect.gen(function* () {
      const { policy, url } = yield* serveWith(twoAMinute)
      const answers = yield* Effect.forEach(["a", "a", "a", "b"], (tenant) => from(url, tenant))
      expect(answers.map(({ headers, status }) => [status, headers.ratelimit, headers["retry-after"]])).toEqual([
        [200, '"default";r=1;t=60', undefined],
        [200, '"default";r=0;t=60', undefined],
        [429, '"default";r=0;t=60', "60"],
        [200, '"default";r=1;t=60', undefined]
      ])
      expect(answers.map(({ headers }) => headers["ratelimit-policy"])).toEqual(Array(4).fill('"default";q=2;w=60'))
      expect((yield* policy.snapshot).rateLimit.available).toBe(97)
      yield* advance(60_000)
      expect(yield* statusesOf(url, "a")).toEqual([200])
    })
  )

  it.effect("has its headers on a handler's failure, and on a request whose time was up as it came", () =>
    Effect.gen(function* () {
      const { url } = yield* serveWith(twoAMinute, Effect.die("a bug"))
      expect(yield* from(url, "a")).toMatchObject({ status: 500, headers: { ratelimit: '"default";r=1;t=60' } })
      expect(yield* get(url, { tenant: "a", "grpc-timeout": "0m" })).toMatchObject({
        status: 504,
        headers: { ratelimit: '"default";r=0;t=60' }
      })
    }).pipe(Effect.provide(Logger.layer([])))
  )

  it.effect("gives callers with no identity one quota, and keeps very long ones apart", () =>
    Effect.gen(function* () {
      const { url } = yield* serveWith(twoAMinute)
      expect([(yield* get(url)).status, ...(yield* statusesOf(url, "", ""))]).toEqual([200, 200, 429])
      const [a, b] = ["a", "b"].map((end) => "x".repeat(5000) + end)
      expect(yield* statusesOf(url, a!, a!, a!, b!)).toEqual([200, 200, 429, 200])
    })
  )

  it.effect("gives its plan to a tenant whose id is as long as a key may be", () =>
    Effect.gen(function* () {
      const id = "x".repeat(512)
      const optionsFor = (key: string) => (key === id ? { rateLimit: { limit: 3 } } : undefined)
      const quota = yield* KeyedPolicy.make("quotas", twoAMinute, { optionsFor })
      const url = yield* serve(Layer.provide(HttpRouter.add("GET", "/", ok), Ingress.layer({ tenant, quota })))
      expect(yield* statusesOf(url, id, id, id, id)).toEqual([200, 200, 200, 429])
    })
  )

  it.effect("tells one of many tenants where it stands, and builds it no policy for that", () =>
    Effect.gen(function* () {
      const quota = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 10, per: "1 minute" } }, { metrics: false })
      for (let other = 0; other < 1000; other++) yield* quota.protect(`other ${other}`, Effect.void)
      const url = yield* serve(Layer.provide(HttpRouter.add("GET", "/", ok), Ingress.layer({ tenant, quota })))
      for (let left = 9; left >= 0; left--) {
        expect((yield* from(url, "a")).headers.ratelimit).toBe(`"default";r=${left};t=60`)
        if (left === 8) expect((stateOf(quota) as Members).byKey()).toHaveLength(1000)
      }
      expect(yield* statusesOf(url, "a")).toEqual([429])
    })
  )

  it.effect("of slots answers 429 to the tenant that has used its own", () =>
    Effect.gen(function* () {
      const handler = Effect.flatMap(Tenant.current, (tenant) =>
        tenant?.id === "a" ? Effect.never : Effect.succeed(ok)
      )
      const { policy, url } = yield* serveWith({ bulkhead: { maxConcurrent: 1 } }, handler)
      yield* start(from(url, "a"))
      yield* until(Effect.map(policy.snapshot, ({ rateLimit }) => rateLimit.available < 100))
      expect(yield* statusesOf(url, "a", "b")).toEqual([429, 200])
    })
  )
})

describe("a shared quota", () => {
  const limiterOf = Effect.flatMap(Layer.build(RateLimiter.layerStoreMemory), (store) =>
    Effect.provide(RateLimiter.make, store)
  )
  const serveWith = (quota: Ingress.SharedQuota) =>
    serve(Layer.provide(HttpRouter.add("GET", "/", ok), Ingress.layer({ tenant, quota })))

  it.effect("is one for all instances, with a limit for each tenant", () =>
    Effect.gen(function* () {
      const limit = (tenant: string) => ({ paying: 2, banned: 0 })[tenant] ?? 1
      const quota = { limiter: yield* limiterOf, limit, per: "1 minute" } as const
      const [one, other] = [yield* serveWith(quota), yield* serveWith(quota)]
      expect(yield* statusesOf(one, "free", "paying", "banned")).toEqual([200, 200, 429])
      expect(yield* statusesOf(other, "free", "paying")).toEqual([429, 200])
      expect(yield* from(one, "paying")).toMatchObject({
        status: 429,
        headers: { "retry-after": "30", ratelimit: '"default";r=0;t=30', "ratelimit-policy": '"default";q=2;w=60' }
      })
    })
  )

  it.live("does not take a stall of this process for a failure of its store", () =>
    Effect.gen(function* () {
      const real = yield* limiterOf
      const stall = Effect.sync(() => block(400))
      const lateAnswer = Effect.all([Effect.sleep(1), stall, Effect.sleep(5)])
      const consume: typeof real.consume = (options) => Effect.andThen(lateAnswer, real.consume(options))
      const url = yield* serveWith({ limiter: { ...real, consume }, limit: 1, per: "1 hour" })
      expect(yield* statusesOf(url, "a", "a")).toEqual([200, 429])
    })
  )

  it.effect("waits a quarter of a second for a store that hangs", () =>
    Effect.gen(function* () {
      let isAsked = false
      const consume = () => Effect.suspend(() => ((isAsked = true), Effect.never))
      const url = yield* serveWith({ limiter: { ...(yield* limiterOf), consume }, limit: 0, per: "1 hour" })
      const request = yield* start(statusesOf(url, "a"))
      yield* until(Effect.sync(() => isAsked))
      yield* advance(250)
      expect(yield* Fiber.join(request)).toEqual([200])
    })
  )

  it.effect("limits nobody while its store is down, and says so once", () => {
    const log: Array<string> = []
    return Effect.gen(function* () {
      const real = yield* limiterOf
      let [isDown, asked] = [true, 0]
      const consume: typeof real.consume = (options) => (
        asked++,
        isDown ? Effect.die("no store") : real.consume(options)
      )
      const url = yield* serveWith({ limiter: { ...real, consume }, limit: 1, per: "1 minute" })
      expect([yield* statusesOf(url, "a", "a", "a"), asked]).toEqual([[200, 200, 200], 1])
      isDown = false
      yield* advance(1000)
      expect(yield* statusesOf(url, "a", "a")).toEqual([200, 429])
      expect(log).toEqual(["Warn", "Info"])
    }).pipe(Effect.provide(Logger.layer([Logger.make(({ logLevel }) => log.push(logLevel))])))
  })
})

it("puts the refusals and their headers in OpenAPI", () => {
  const group = HttpApiGroup.make("stock").add(HttpApiEndpoint.get("count", "/stock", { success: Schema.Number }))
  const { responses } = OpenApi.fromApi(HttpApi.make("shop").add(group).middleware(Ingress.Api)).paths["/stock"]!.get!
  for (const status of [429, 503]) {
    expect(Object.keys(responses[status]!.headers!)).toEqual(["retry-after", "ratelimit", "ratelimit-policy"])
  }
})
