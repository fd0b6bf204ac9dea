import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Url from "effect/http/Url"
import * as Result from "effect/Result"
import { type Codec, decodeSync, encodeSync } from "effect/Schema"
import { isRefusal, type Refusal } from "../../../Errors.ts"
import { isRead } from "../../../internal/kit.ts"
import { transportError } from "./clientErrors.ts"
import type { Answer } from "./Exchange.ts"

type Caller = Fiber.Fiber<unknown, unknown>

/** After 307 or 308 the write is still to be done. */
const MAY_HAVE_ACTED: ReadonlySet<number> = new Set([301, 302, 303])

/** A hop follows its redirect at once, so a target is needed only while so many others can arrive in between. */
const MOST_TARGETS = 1000

/**
 * `HttpClient.followRedirects` around the client makes each hop a call, and the last hop's error the caller's.
 * A refusal promises that nothing was sent, so one that follows a write becomes a transport error.
 *
 * A hop may run on any fiber. It is known by its URL, and by skipping the client's `preprocess`.
 */
export class Redirects {
  /** Where writes were redirected, the latest last. */
  private readonly targets = new Set<string>()
  /** Fibers whose next request is the user's own. */
  private readonly starting = new WeakSet<Caller>()

  /** For the client's `preprocess`. */
  noteStart<A, E, R>(preprocess: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.withFiber((caller) => {
      if (this.targets.size === 0) return preprocess
      return Effect.tap(
        preprocess,
        Effect.sync(() => this.starting.add(caller))
      )
    })
  }

  mind(answer: Answer, request: HttpClientRequest, caller: Caller): Answer {
    const followsWrite = this.targets.size > 0 && !this.starting.delete(caller) && this.targets.has(request.url)
    if (!followsWrite && isRead(request)) return answer
    return Effect.mapBoth(answer, {
      onSuccess: (response) => {
        const target = followsWrite || MAY_HAVE_ACTED.has(response.status) ? locationOf(response) : undefined
        if (target !== undefined) this.remember(target)
        return response
      },
      onFailure: (error) => (followsWrite && isRefusal(error) ? transportError(request, withoutPromise(error)) : error)
    })
  }

  private remember(target: string): void {
    const { targets } = this
    targets.delete(target)
    targets.add(target)
    if (targets.size > MOST_TARGETS) targets.delete(targets.values().next().value!)
  }
}

/** No guard takes a refusal that was decoded for "nothing was sent". */
const withoutPromise = (refusal: Refusal): Refusal => {
  const schema = refusal.constructor as Function & Codec<Refusal, unknown>
  return decodeSync(schema)(encodeSync(schema)(refusal))
}

const locationOf = ({ headers, request, status }: HttpClientResponse): string | undefined =>
  status >= 300 && status < 400 && headers.location
    ? Result.getOrUndefined(Url.fromString(headers.location, request.url))?.href.split("#")[0]
    : undefined
