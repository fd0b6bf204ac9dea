import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { IncomingMessage, ServerResponse } from "node:http"
import type { Entrance } from "../../../http/internal/server/Entrance.ts"
import { List } from "../../../internal/kit.ts"
import type { Unfinished } from "../../../promise/internal/RequestScope.ts"
import { NodeVisit } from "./NodeVisit.ts"

/** After draining, how long what is still going on gets to end, and how often that is checked. */
const LONGEST_FINISH = "20 seconds"
const CHECK_EVERY = "10 millis"

const BROKEN = { status: 500, headers: {}, body: "" }

/** A response does not show headers that were given only to `writeHead`, so the request's word counts too. */
const isSubscription = ({ headers, request, response }: NodeVisit): boolean =>
  request.method === "GET" &&
  [headers.accept, response.getHeader("content-type")].some((type) => String(type).startsWith("text/event-stream"))

/** Takes a `node:http` server's requests through an `Entrance` to its listener. */
export class Guard {
  readonly listener: (request: IncomingMessage, response: ServerResponse) => unknown
  readonly unfinished: Unfinished = { count: 0 }
  isDraining = false
  private readonly entrance: Entrance
  private readonly context: Context.Context<never>
  private readonly open = new List<NodeVisit>()

  constructor(entrance: Entrance, listener: Guard["listener"], context: Context.Context<never>) {
    this.entrance = entrance
    this.listener = listener
    this.context = context
  }

  readonly serve = (request: IncomingMessage, response: ServerResponse): void => {
    const visit = new NodeVisit(this, request, response)
    const fiber = Effect.runForkWith(this.context)(Effect.withFiber((fiber) => this.entrance.admit(visit, fiber)))
    fiber.addObserver((exit) => {
      if (exit._tag === "Success" || Cause.hasInterruptsOnly(exit.cause)) return
      visit.answer(BROKEN)
      this.report(Cause.squash(exit.cause))
    })
    // One that was closed before it came here will not say so again.
    if (response.writableEnded || response.destroyed) return
    const follow = (): void => {
      this.open.push(visit)
      response.on("close", () => {
        if (response.headersSent) return this.open.remove(visit)
        fiber.addObserver(() => this.open.remove(visit))
        visit.clientLeft(fiber)
      })
    }
    // A pipelined response that never gets its turn on the socket is never closed either.
    if (response.socket) follow()
    else response.once("socket", follow)
  }

  report(error: unknown): void {
    Effect.runForkWith(this.context)(Effect.logError("A request's handler failed", error))
  }

  /** Goes on serving while load balancers move away, and then waits for the open responses and the handlers' calls. */
  drain(millis: number): Effect.Effect<void> {
    // A subscription has no end to wait for, and an `EventSource` connects again by itself. What was written is sent first.
    const cutSubscriptions = Effect.sync(() =>
      this.forEachOpen((visit) => {
        const { socket } = visit.response
        if (socket?.writable && isSubscription(visit)) socket.destroySoon()
      })
    )
    const finished = Effect.whileLoop({
      while: () => this.open.size > 0 || this.unfinished.count > 0,
      body: () => Effect.andThen(cutSubscriptions, Effect.sleep(CHECK_EVERY)),
      step: () => {}
    })
    const giveUp = Effect.suspend(() => {
      const warning = `Cut off ${this.open.size} responses, ${LONGEST_FINISH} after draining; calls and detached work still running: ${this.unfinished.count}`
      this.forEachOpen(({ response }) => response.destroy())
      return Effect.logWarning(warning)
    })
    return Effect.sync(() => (this.isDraining = true)).pipe(
      Effect.andThen(Effect.sleep(millis)),
      Effect.andThen(Effect.timeoutOrElse(finished, { duration: LONGEST_FINISH, orElse: () => giveUp }))
    )
  }

  private forEachOpen(act: (visit: NodeVisit) => void): void {
    for (let visit = this.open.first; visit !== undefined; visit = visit.next) act(visit)
  }
}
