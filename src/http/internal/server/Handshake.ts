import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Scope from "effect/Scope"

type Answer = Effect.Effect<HttpServerResponse.HttpServerResponse, unknown>

const SWITCHED = /* @__PURE__ */ HttpServerResponse.empty({ status: 101 })

/**
 * A WebSocket's handler runs for as long as its connection, but time limits and slots are for requests. So `admit` gets the
 * handler only as far as its upgrade. The header alone lifts nothing, since any client can send it.
 */
export const admitHandshake = (
  handler: Answer,
  admit: (handshake: Answer) => Answer,
  request: Context.Context<never>
): Answer => {
  const switched = Deferred.makeUnsafe<HttpServerResponse.HttpServerResponse>()
  const noting = Effect.tap(Deferred.succeed(switched, SWITCHED))
  const watching = (original: HttpServerRequest): HttpServerRequest =>
    new Proxy(original, {
      get: (target, key: keyof HttpServerRequest) => {
        if (key === "upgrade") return noting(target.upgrade)
        if (key === "upgradeWith")
          return (...options: Parameters<typeof target.upgradeWith>) => noting(target.upgradeWith(...options))
        return target[key]
      }
    })

  let running: Fiber.Fiber<HttpServerResponse.HttpServerResponse, unknown>
  const watched = Effect.updateService(handler, HttpServerRequest, watching) as Answer
  const fork = Effect.forkIn(watched, Context.getUnsafe(request, Scope.Scope), {
    startImmediately: true,
    uninterruptible: "inherit"
  })
  const handshake = Effect.flatMap(fork, (fiber) => {
    running = fiber
    return Effect.onInterrupt(Effect.raceFirst(Deferred.await(switched), Fiber.join(fiber)), () =>
      Fiber.interrupt(fiber)
    )
  })
  return Effect.flatMap(admit(handshake), (response) =>
    response === SWITCHED ? Fiber.join(running) : Effect.succeed(response)
  )
}
