import * as ByteSize from "effect/ByteSize"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest, MaxBodySize } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { type Finding, Health } from "../../../Health.ts"
import { clusterWorker, instanceFindings, resolve, show, Timer } from "../../../internal/kit.ts"
import type { Any, Source } from "../../../Policy.ts"
import type { Access, Guard, Options, State } from "../../LivePage.ts"
import { type Answer, headers, json, queryOf, say } from "./answers.ts"
import { page } from "./document.ts"
import { isAllowed, isFromElsewhere } from "./guard.ts"
import { History } from "./History.ts"
import { STEPS } from "./Meter.ts"
import { decodeOptions, invalid, type PageConfig } from "./options.ts"
import { type Action, carryOut } from "./orders.ts"
import { recordings } from "./recordings.ts"

/** Room for the longest key and reason, with every character escaped. */
const LONGEST_BODY = 16_384

/** The requirements of the policy services and of `authorize` are stated by `LivePage.layer`. */
export const addRoutes = Effect.fnUntraced(function* (
  router: HttpRouter.HttpRouter,
  options: Options & Guard<unknown>
): Effect.fn.Return<void, never, Scope.Scope> {
  const config = decodeOptions(options)
  const policies = [...new Set(yield* Effect.forEach(config.policies as ReadonlyArray<Source>, resolve))]
  const twin = policies.find(({ name }, index) => policies.findIndex((other) => other.name === name) < index)
  if (twin)
    throw invalid("policies", `two policies are named ${show(twin.name)}, so an order could reach the wrong one`)
  const state = yield* follow(policies, config)
  const { advice, recording } = yield* recordings(policies, config.record)
  const context = yield* Effect.context<never>()

  const guarded = (access: Access, answer: (request: HttpServerRequest) => Answer) =>
    HttpServerRequest.use((request) => {
      if (isFromElsewhere(request)) {
        return say(403, "The request came from another origin. A proxy must pass the Host header on unchanged.")
      }
      const allowed = Effect.updateContext(isAllowed(config, request, access), (own: Context.Context<never>) =>
        Context.merge(context, own)
      )
      return Effect.flatMap(allowed, (isIn) => {
        if (isIn) return answer(request)
        return config.token === undefined
          ? say(403, "You are not allowed to do this.")
          : say(401, "The token is missing or wrong.")
      })
    })
  const read = guarded("read", (request) => Effect.map(state(queryOf(request).get("find") ?? ""), json))
  const order = (action: Action) => guarded("order", (request) => answerOrder(policies, action, request))

  const under = (name: string): `/${string}` => `${config.path.replace(/\/$/, "")}/${name}` as `/${string}`
  const add = router.addAll([
    HttpRouter.route("GET", config.path, Effect.sync(page)),
    // An open page asks every two seconds.
    HttpRouter.route("GET", under("state"), HttpMiddleware.withLoggerDisabled(read)),
    HttpRouter.route("GET", under("recording"), guarded("read", recording)),
    HttpRouter.route("GET", under("advice"), guarded("read", advice)),
    HttpRouter.route("POST", under("force"), order("force")),
    HttpRouter.route("POST", under("reset"), order("reset"))
  ])
  // A route gets the middleware of the context that it is added in.
  yield* Effect.setContext(add, Context.empty())
})

const answerOrder = (policies: ReadonlyArray<Any>, action: Action, request: HttpServerRequest): Answer => {
  // A form on another site cannot send this type, even from a browser too old to say where it is.
  if (!/^application\/json\s*(;|$)/i.test(request.headers["content-type"] ?? "")) {
    return say(415, "Send the order with Content-Type: application/json.")
  }
  if (Number(request.headers["content-length"]) > LONGEST_BODY) {
    return say(413, `An order has at most ${LONGEST_BODY} bytes.`)
  }
  return Effect.matchEffect(Effect.provideService(request.json, MaxBodySize, ByteSize.bytes(LONGEST_BODY)), {
    onFailure: () => say(400, `Expected JSON of at most ${LONGEST_BODY} bytes.`),
    onSuccess: (body) =>
      Effect.matchEffect(carryOut(policies, action, body), {
        onSuccess: (warnings) =>
          warnings.length === 0 ? Effect.succeed(HttpServerResponse.empty({ headers })) : say(202, warnings.join(" ")),
        onFailure: (error) =>
          error._tag === "BulkheadFull"
            ? say(409, error.message)
            : say(400, error.problems.map(({ message, path }) => `${path.join(".")}: ${message}`).join("; "))
      })
  })
}

/** An open circuit that costs readiness is among its policy's findings already. */
const isKnownOnlyToHealth = ({ reason, status }: Finding): boolean => status === "unready" && reason !== "circuitOpen"

/** Keeps each policy's history until the scope closes, and gives a way to read it all. */
const follow = Effect.fnUntraced(function* (policies: ReadonlyArray<Any>, { interval, title }: PageConfig) {
  const timer = Timer.of(yield* Effect.context<never>())
  const instance = { title, startedAt: yield* Clock.currentTimeMillis, worker: clusterWorker() }
  const health = yield* Effect.serviceOption(Health)
  const histories = policies.map((policy) => new History(policy))
  for (const history of histories) {
    const stop = history.listen(() => timer.clock.currentTimeMillisUnsafe())
    yield* Effect.addFinalizer(() => Effect.sync(stop))
    yield* history.sample()
  }
  const nextStep = Effect.gen(function* () {
    const began = timer.now()
    yield* Effect.sleep(interval)
    const step = { at: yield* Clock.currentTimeMillis, millis: Math.round(timer.now() - began) }
    for (const history of histories) yield* history.sample(step)
  })
  yield* Effect.forkScoped(Effect.forever(nextStep), { startImmediately: true })
  return Effect.fnUntraced(function* (search: string): Effect.fn.Return<State> {
    const views = yield* Effect.forEach(histories, (history) => history.view(search))
    const ofHealth = Option.isSome(health) ? (yield* health.value.report).findings.filter(isKnownOnlyToHealth) : []
    return {
      ...instance,
      at: yield* Clock.currentTimeMillis,
      intervalMillis: interval,
      steps: STEPS,
      findings: [...ofHealth, ...instanceFindings(), ...views.flatMap(({ findings }) => findings)],
      policies: views.map(({ row }) => row)
    }
  })
})
