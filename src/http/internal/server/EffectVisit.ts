import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as HttpEffect from "effect/http/HttpEffect"
import * as HttpMethod from "effect/http/HttpMethod"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { CurrentLogAnnotations } from "effect/References"
import { Timer } from "../../../internal/kit.ts"
import type { ErrorResponse } from "../../Ingress.ts"
import { provide } from "./caller.ts"
import { invitesRetry, overloaded, SHOULD_RETRY } from "./problem.ts"
import { type Handler, type Limit, toItsEnd } from "./toItsEnd.ts"
import { Upload } from "./Upload.ts"
import type { Headers, Visit } from "./Visit.ts"

type Response = HttpServerResponse.HttpServerResponse

/**
 * A request to Effect's server. What is added to its response and log line goes in just before the response is sent, so it
 * holds whatever the handler or other middleware made of a failure.
 */
export class EffectVisit implements Visit<HttpServerRequest, Response> {
  readonly request: HttpServerRequest
  readonly headers: Headers
  private readonly handler: Handler<Response>
  private readonly context: Context.Context<never>
  private hasGivenUp = false

  constructor(handler: Handler<Response>, context: Context.Context<never>) {
    this.request = Context.getUnsafe(context, HttpServerRequest)
    this.headers = this.request.headers
    this.handler = handler
    this.context = context
  }

  handleUnder(limit: Limit<Response>): Handler<Response> {
    const { route } = Context.getUnsafe(this.context, HttpRouter.RouteContext)
    return toItsEnd(this.handler, limit, route.uninterruptible)
  }

  timeUpload(fiber: Fiber.Fiber<unknown, unknown>, onEnd: () => void): Upload | undefined {
    if (!HttpMethod.hasBody(this.request.method)) return undefined
    const upload = new Upload(Timer.of(fiber.context), onEnd)
    provide(fiber, HttpServerRequest, upload.timing(this.request))
    return upload
  }

  addHeaders(headers: Readonly<Record<string, string>>): void {
    this.beforeSending((_, response) => Effect.succeed(HttpServerResponse.setHeaders(response, headers)))
  }

  gaveUp(): void {
    if (!this.hasGivenUp) this.beforeSending(forbidRetry)
    this.hasGivenUp = true
  }

  answer(response: ErrorResponse, policy: string, reason: string): Response {
    // The server restores its fiber's context after each request, so there is nothing to undo.
    this.beforeSending((_, sent) =>
      Effect.withFiber((fiber) => {
        const annotations = fiber.getRef(CurrentLogAnnotations)
        provide(fiber, CurrentLogAnnotations, {
          ...annotations,
          "resilience.policy": policy,
          "resilience.reason": reason
        })
        return Effect.succeed(sent)
      })
    )
    return response === overloaded ? OVERLOADED : toServerResponse(response)
  }

  private beforeSending(handler: HttpEffect.PreResponseHandler): void {
    HttpEffect.appendPreResponseHandlerUnsafe(this.context, handler)
  }
}

const toServerResponse = ({ body, headers, status }: ErrorResponse): Response =>
  HttpServerResponse.text(body, { status, headers, contentType: headers["content-type"] })

const OVERLOADED = /* @__PURE__ */ toServerResponse(overloaded)

/** A handler that recovered, or that set the header itself, is left alone. */
const forbidRetry: HttpEffect.PreResponseHandler = (_, response) => {
  const isOpen = invitesRetry(response.status) && !(SHOULD_RETRY in response.headers)
  return Effect.succeed(isOpen ? HttpServerResponse.setHeader(response, SHOULD_RETRY, "false") : response)
}
