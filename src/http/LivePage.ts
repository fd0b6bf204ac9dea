/** A page for whoever is on call, and its JSON routes: every policy over the last minutes, and a hold on each circuit. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type { Event } from "../Event.ts"
import type { Finding, Severity } from "../Health.ts"
import type { Source } from "../Policy.ts"
import type { FleetState, SectionStates, SettingsInForce, TenantsState } from "../Snapshot.ts"
import { addRoutes } from "./internal/page/routes.ts"

/** What a request wants: to see the state, or to force or reset a circuit. */
export type Access = "read" | "order"

/** Only `true` lets the request in. A failure keeps it out. */
export type Authorize<R = never> = (
  request: HttpServerRequest,
  access: Access
) => boolean | Effect.Effect<boolean, unknown, R>

/** Who may use the page: whoever has the token, of 16 characters or more, or whomever `authorize` lets in. */
export type Guard<R = never> =
  | { readonly token: string | Redacted.Redacted<string>; readonly authorize?: undefined }
  | { readonly authorize: Authorize<R>; readonly token?: undefined }

/** What the page shows, and where. */
export interface Options<Policies = ReadonlyArray<Source<unknown>>> {
  /** Policies of any kind, or their services, each with a name of its own. */
  readonly policies: Policies
  /** Default: `/resilience`. */
  readonly path?: `/${string}` | undefined
  /** Tells this instance from the others. Default: `"Resilience"`. */
  readonly title?: string | undefined
  /** Records each policy's traffic, for `GET <path>/recording?policy=NAME`. Default: false. */
  readonly record?: boolean | undefined
  /** The step of the charts, which have 60. At least 100 ms. Default: 5 s. */
  readonly interval?: Duration.Input | undefined
}

/** One step of a chart. The counts are of calls, but for a replica of attempts: one that it refused may have gone to another. */
export interface Point {
  /** When the step ended, in epoch milliseconds. */
  readonly at: number
  readonly millis: number
  /** All that ended in the step, failed and refused ones included. */
  readonly calls: number
  readonly failed: number
  readonly refused: number
  /** What a policy that only observes would have done. Absent if nothing. */
  readonly wouldRefuse?: number | undefined
  readonly wouldTimeOut?: number | undefined
  /** The p99 of the attempts. Absent if there were none. */
  readonly latencyMillis?: number | undefined
  /** Slots taken at the step's end. With no bulkhead, calls in flight. */
  readonly running: number
  readonly limit?: number | undefined
}

/** A policy, one of its keys, or one of its replicas. */
export interface Row {
  readonly name: string
  /** What is wrong now, in words. Empty if all is well. */
  readonly trouble: ReadonlyArray<string>
  /** Of its worst finding, if it has any. */
  readonly severity?: Severity | undefined
  readonly circuit?: SectionStates["circuitBreaker"] | undefined
  /** The oldest first. */
  readonly history: ReadonlyArray<Point>
}

/** A decision that is not made for each call, such as a circuit's change of state. */
export interface RecentEvent {
  readonly at: number
  readonly tag: Event["_tag"]
  readonly key?: string | undefined
  readonly message: string
}

/** All that the page knows of one policy. */
export interface PolicyRow extends Row {
  readonly kind: "single" | "keyed" | "balanced"
  readonly hasBreaker: boolean
  readonly observeOnly?: true | undefined
  readonly settings: SettingsInForce
  readonly fleet?: FleetState | undefined
  readonly tenants?: TenantsState | undefined
  /**
   * Its keys that are or lately were in trouble, or its replicas: at most 50, those that are forced first and then those
   * in trouble. `?find=TEXT` adds up to 50 whose names hold the text.
   */
  readonly parts: ReadonlyArray<Row>
  /** With `?find=TEXT`, how many names hold the text. */
  readonly matches?: number | undefined
  /** How many keys or replicas it has in all. */
  readonly size: number
  /** The latest 50, the oldest first. */
  readonly events: ReadonlyArray<RecentEvent>
}

/** The answer to `GET <path>/state`. */
export interface State {
  readonly title: string
  readonly at: number
  /** When this instance began to serve the page. Orders that no fleet shares do not outlive an instance. */
  readonly startedAt: number
  /** Under `node:cluster`, the number of the one worker that all this is about. */
  readonly worker?: number | undefined
  /** The step of the charts, and how many steps are kept. */
  readonly intervalMillis: number
  readonly steps: number
  /** The same that health reports. */
  readonly findings: ReadonlyArray<Finding>
  readonly policies: ReadonlyArray<PolicyRow>
}

/** The services among `Policies`. */
export type Needs<Policies extends ReadonlyArray<unknown>> = Effect.Services<
  Extract<Policies[number], Effect.Effect<unknown, unknown, unknown>>
>

/**
 * Serves the page at `path`, with `GET state`, `GET recording`, `GET advice`, `POST force` and `POST reset` under it.
 * They have their own guard and pass by all route middleware, so they answer even when `Ingress` is full. Bad options
 * are a defect, an `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Config, Effect, Layer } from "effect"
 * import { Policy } from "effect-resilience"
 * import { LivePage } from "effect-resilience/http"
 *
 * class Payments extends Policy.Service<Payments>()("payments", { circuitBreaker: {}, timeout: "1 second" }) {}
 *
 * const Page = Layer.unwrap(
 *   Effect.map(Config.Redacted("PAGE_TOKEN"), (token) => LivePage.layer({ policies: [Payments], token }))
 * )
 * ```
 */
export const layer = <const Policies extends ReadonlyArray<Source<unknown>>, R = never>(
  options: Options<Policies> & Guard<R>
): Layer.Layer<never, never, HttpRouter.HttpRouter | Needs<Policies> | R> =>
  HttpRouter.use((router) => addRoutes(router, options))
