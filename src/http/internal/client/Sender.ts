import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { HttpClientError } from "effect/http/HttpClientError"
import type * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import {
  configFor,
  enclosingOf,
  runnerFor,
  stateOf,
  timeToTell,
  untyped,
  untypedBalancer,
  withOneEndpoint
} from "../../../internal/kit.ts"
import type { Any } from "../../../Policy.ts"
import type { Endpoint, KeyedOptions } from "../../ResilientClient.ts"
import { type ClientConfig, clientConfig, withOverrides } from "./clientOptions.ts"
import { originOf, Paths, type Runner } from "./endpoints.ts"
import { type Accept, type Answer, Exchange } from "./Exchange.ts"
import { isUpgrade } from "./idempotence.ts"
import { opening } from "./stream/opening.ts"
import type { Trip } from "./Trip.ts"

type Request = HttpClientRequest.HttpClientRequest

/** Puts requests under a policy, a keyed policy or a balancer, whatever it is that carries them. */
export class Sender {
  readonly config: ClientConfig
  readonly isBalanced: boolean
  private readonly policy: Any
  /** Whether a streamed body lives in its caller's `Scope`. If not, it is read ahead. */
  private readonly isScoped: boolean
  private readonly paths: Paths | undefined
  /** A keyed policy has one for each key instead. */
  private readonly runner: Runner | undefined

  constructor(policy: Any, options: KeyedOptions, isScoped: boolean) {
    const state = stateOf(policy)
    this.config = clientConfig(policy.name, state.kind === "keyed", options)
    this.isBalanced = state.kind === "balanced"
    this.policy = policy
    this.isScoped = isScoped
    this.paths = state.kind === "balanced" ? new Paths(state, this.config.baseUrl) : undefined
    if (state.kind === "keyed") this.runner = undefined
    else this.runner = this.isBalanced ? untypedBalancer(policy) : withOneEndpoint(untyped(policy), undefined)
  }

  send(given: Request, caller: Fiber.Fiber<unknown, unknown>, newTrip: (exchange: Exchange) => Trip): Answer {
    const { config, policy } = this
    const request = this.paths?.relative(given) ?? given
    if (request instanceof HttpClientError) return Effect.fail(request)
    const key = this.runner ? undefined : (config.key ?? originOf)(request)
    const exchange = new Exchange(request, withOverrides(config, caller), configFor(policy, key), caller, newTrip)
    const runner = this.runner ?? withOneEndpoint(runnerFor(policy, key!), undefined)
    if (config.streaming && !isUpgrade(request)) return opening(runner, exchange, enclosingOf(caller), this.isScoped)
    const whole: Accept<HttpClientResponse> = (head, trip) => exchange.whole(head, trip)
    const attempt = (endpoint: Endpoint | undefined): Answer =>
      Effect.withFiber((fiber) => exchange.attempt(endpoint, timeToTell(enclosingOf(fiber)), whole, whole))
    return runner.protect(attempt, exchange.call)
  }
}
