import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import { SWITCHING_PROTOCOLS } from "./body.ts"
import { forOwnOrigin } from "./endpoints.ts"
import type { Answer, AnyClient } from "./Exchange.ts"
import { isUpgrade } from "./idempotence.ts"

/** One attempt's use of the network. */
export interface Trip {
  /** Gives the response as soon as its head is in. */
  send(request: HttpClientRequest): Answer
  /** Set if the response is known to have all arrived. One that is `"fit"` is a success that can go to the caller unread. */
  readonly arrival: "complete" | "fit" | undefined
  /** Set once the body has been read to its end. An abort adds a third to the cost of a fetch, and is then left out. */
  isRead: boolean
  /** Aborts whatever is still going on. */
  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined
}

/** Built once: a client for each attempt would keep the attempt in memory until a full garbage collection. */
const scoping = HttpClient.withScope(HttpClient.makeWith((answer) => answer as Effect.Effect<never>, Effect.succeed))

/** A trip through a wrapped client, which may make several requests, drop their responses, and acquire other things. */
export class ClientTrip implements Trip {
  readonly arrival = undefined
  isRead = false
  private readonly client: AnyClient
  private readonly requests = Scope.makeUnsafe()
  private readonly acquired = Scope.makeUnsafe()
  private isFromNetwork = false

  constructor(client: AnyClient) {
    this.client = client
  }

  send(request: HttpClientRequest): Answer {
    const sent = forOwnOrigin(request, this.client.postprocess(Effect.succeed(request)))
    // An upgraded connection belongs to the caller, and outlives the attempt.
    if (isUpgrade(request)) return sent
    const scoped = scoping.postprocess(Effect.provideService(sent, Scope.Scope, this.acquired) as Effect.Effect<never>)
    return Effect.map(Effect.provideService(scoped, Scope.Scope, this.requests), (head) => {
      // Once the body has been read, nothing shows where it came from.
      this.isFromNetwork = head.status !== SWITCHING_PROTOCOLS && isFromNetwork(head)
      return head
    })
  }

  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    const closing = Scope.closeUnsafe(this.acquired, exit)
    return closing === undefined ? this.abort(exit) : Effect.onExitPrimitive(closing, () => this.abort(exit))
  }

  private abort(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    // Each request adds one finalizer, and Effect has no other way to count them. A scope keeps its first finalizer
    // apart, and makes `finalizers` for the second. The pinned peer range and the client's tests guard this.
    const { state } = this.requests
    const isLone = state._tag === "Open" && state.finalizers === undefined
    return this.isRead && this.isFromNetwork && isLone ? undefined : Scope.closeUnsafe(this.requests, exit)
  }
}

/** As opposed to one that the wrapped client made up in place of the real one. */
const isFromNetwork = (head: HttpClientResponse.HttpClientResponse): boolean =>
  Option.isSome(head.remoteAddress) || Option.exists(HttpClientResponse.toWeb(head), ({ url }) => url !== "")
