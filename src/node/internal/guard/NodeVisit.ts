import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { IncomingMessage, ServerResponse } from "node:http"
import { invitesRetry, SHOULD_RETRY } from "../../../http/internal/server/problem.ts"
import { hasUpload } from "../../../http/internal/server/requestDeadline.ts"
import type { Handler, Limit } from "../../../http/internal/server/toItsEnd.ts"
import type { Headers, Visit } from "../../../http/internal/server/Visit.ts"
import { DEFAULT_ABANDON_AFTER, type Linked, type LostTime, Timer } from "../../../internal/kit.ts"
import { within } from "../../../promise/internal/ambient.ts"
import { RequestScope } from "../../../promise/internal/RequestScope.ts"
import type { Guard } from "./Guard.ts"
import { type Answer, answerFor, send } from "./response.ts"

/** In milliseconds. A handler whose client has left keeps its slot until it answers, but it may never do so. */
const LONGEST_UNHEARD = 10_000

/**
 * A request to a `node:http` listener. Its handler lasts until the head of the response is written.
 *
 * No function expression is assigned to a property here. V8 would put it among its old objects, from where it would keep the
 * whole request alive through the quick collections. That nearly doubled the cost of the guard.
 */
export class NodeVisit implements Visit<IncomingMessage, ServerResponse>, Linked<NodeVisit> {
  readonly request: IncomingMessage
  readonly response: ServerResponse
  readonly headers: Headers
  previous: NodeVisit | undefined = undefined
  next: NodeVisit | undefined = undefined
  private readonly guard: Guard
  /** As they were before any middleware, such as compression, wrapped them. */
  private readonly own: Pick<ServerResponse, "end" | "writeHead">
  private scope: RequestScope | undefined = undefined
  private onHead: (() => void) | undefined = undefined
  private onUploaded: (() => void) | undefined = undefined
  private hasGivenUp = false
  private hasLeft = false
  private isReleased = false

  constructor(guard: Guard, request: IncomingMessage, response: ServerResponse) {
    this.guard = guard
    this.request = request
    this.response = response
    this.headers = request.headers as Headers
    // oxlint-disable-next-line typescript/unbound-method -- They are called on the response.
    this.own = { end: response.end, writeHead: response.writeHead }
    // Node calls it too, for a response that begins with its body.
    response.writeHead = this.writeHead.bind(this) as ServerResponse["writeHead"]
  }

  handleUnder(limit: Limit<ServerResponse>): Handler<ServerResponse> {
    return limit(Effect.withFiber((fiber) => Effect.callback((resume) => this.begin(fiber, resume))))
  }

  timeUpload(fiber: Fiber.Fiber<unknown, unknown>, onEnd: () => void): LostTime | undefined {
    if (!hasUpload(this.headers)) return undefined
    const timer = Timer.of(fiber.context)
    const since = timer.now()
    let took: number | undefined
    const onUploaded = (): void => {
      took = timer.now() - since
      onEnd()
    }
    this.onUploaded = onUploaded
    // A body that has all come, and that nobody has read, has kept nobody waiting.
    const total = (now: number): number => took ?? (this.request.complete ? 0 : now - since)
    return { total, watch: total, unwatch: total }
  }

  addHeaders(headers: Readonly<Record<string, string>>): void {
    for (const name in headers) this.response.setHeader(name, headers[name]!)
  }

  gaveUp(): void {
    this.hasGivenUp = true
  }

  answer(answer: Answer): ServerResponse {
    const { own, response } = this
    if (response.headersSent) return response
    this.beforeHead(answer.status)
    if (this.scope === undefined) send(response, answer, own)
    else answerFor(response, answer, own)
    return response
  }

  /** The handler runs on, so the slot is kept. If it were not, impatient clients could start any number of handlers. */
  clientLeft(fiber: Fiber.Fiber<unknown, unknown>): void {
    const { request, response, scope } = this
    if (scope === undefined) return fiber.interruptUnsafe()
    const release = (): void => {
      this.isReleased = true
      fiber.interruptUnsafe()
    }
    this.hasLeft = true
    this.onHead = release
    // Node writes no head for a response whose connection has gone.
    for (const method of ["write", "end"] as const) {
      const send = response[method].bind(response) as (...sent: Array<unknown>) => never
      response[method] = (...sent: Array<unknown>) => (this.responded(), send(...sent))
    }
    // A long poll or a proxy listens for this, as the guard does, and stops without a word.
    const listens = request.listenerCount("close") + response.listenerCount("close") > 1
    const isTold = scope.clientLeft(request.method!) && listens
    const timer = setTimeout(release, isTold ? DEFAULT_ABANDON_AFTER : LONGEST_UNHEARD).unref()
    fiber.addObserver(() => clearTimeout(timer))
  }

  private begin(
    { context }: Fiber.Fiber<unknown, unknown>,
    resume: (result: Effect.Effect<ServerResponse, unknown>) => void
  ): Effect.Effect<void> | undefined {
    const { request, response } = this
    const { listener } = this.guard
    const scope = (this.scope = new RequestScope(context, this.guard.unfinished))
    const responded = (): void => resume(Effect.succeed(response))
    const failed = (error: unknown): void =>
      response.headersSent || this.hasLeft ? this.failLate(error) : resume(Effect.fail(error))
    if (hasUpload(this.headers)) this.followUpload(scope)
    try {
      const result = within({ request: scope }, () => listener(request, response))
      if (result instanceof Promise) result.catch(failed)
    } catch (error) {
      failed(error)
    }
    if (response.headersSent) {
      responded()
      return undefined
    }
    this.onHead = responded
    return Effect.sync(() => this.isReleased || scope.timeIsUp())
  }

  /** The events of a body come from the socket, where the request's own calls would not find it. */
  private followUpload(scope: RequestScope): void {
    const emit = this.request.emit.bind(this.request) as (...event: Array<unknown>) => boolean
    const emitInScope = (...event: Array<unknown>): boolean => {
      if (event[0] === "end") this.onUploaded?.()
      return within({ request: scope }, () => emit(...event))
    }
    this.request.emit = emitInScope
  }

  private failLate(error: unknown): void {
    this.responded()
    if (!this.response.writableEnded) this.response.destroy()
    if (error !== this.scope!.reason) this.guard.report(error)
  }

  private writeHead(...head: [status: number]): ServerResponse {
    if (!this.response.headersSent) this.beforeHead(head[0])
    const response = this.own.writeHead.apply(this.response, head)
    this.responded()
    return response
  }

  private responded(): void {
    // The slot may go to another handler at once, which should not run in the middle of this one.
    if (this.onHead !== undefined) void Promise.resolve().then(this.onHead)
    this.onHead = undefined
  }

  private beforeHead(status: number): void {
    const { response } = this
    if (this.guard.isDraining) response.shouldKeepAlive = false
    if (this.hasGivenUp && invitesRetry(status) && !response.hasHeader(SHOULD_RETRY)) {
      response.setHeader(SHOULD_RETRY, "false")
    }
  }
}
