/** The same policies for a service that is written with promises. Its code needs nothing from Effect. */
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Health from "../Health.ts"
import type { Exactly, Options as PolicyOptions, SectionsOf } from "../Options.ts"
import type * as Policy from "../Policy.ts"
import type * as Fleet from "../redis/Fleet.ts"
import type * as Settings from "../Settings.ts"
import { outsideRequest } from "./internal/ambient.ts"
import { build } from "./internal/build.ts"
import type { ForPromises, Runner } from "./Runner.ts"

/** A policy's options, the service class of any kind of policy, or a policy that Effect code has built. */
export type Entry = ForPromises<PolicyOptions> | Settings.Service | Policy.Any

type PolicyOf<E> = E extends Policy.Any
  ? E
  : E extends { readonly Service: infer Built extends Policy.Any }
    ? Built
    : Policy.Policy<SectionsOf<E>>

type Known<Entries> = {
  readonly [Name in keyof Entries]: Entries[Name] extends Settings.Service | Policy.Any
    ? unknown
    : Exactly<Entries[Name], PolicyOptions>
}

/** A line of the toolkit's log. */
export interface LogEntry {
  readonly level: "trace" | "debug" | "info" | "warn" | "error" | "fatal"
  readonly message: string
  /** Such as the name of the policy. */
  readonly fields: Readonly<Record<string, unknown>>
}

/** When the instance is unready. It watches all the policies, and trouble in one reads "degraded". */
export interface HealthOptions<Name = string> extends Omit<
  Health.Options,
  "policies" | "ingress" | "unreadyWhenOpen" | "checks"
> {
  /** The policy in front of the routes. The instance is unready while that has been saturated for `saturatedFor`. */
  readonly ingress?: Name | undefined
  /** Dependencies that belong to this instance alone, such as a sidecar. */
  readonly unreadyWhenOpen?: ReadonlyArray<Name> | undefined
  /** Tests of the instance's own state. Each passes unless it throws, gives `false` or takes too long. */
  readonly checks?: Readonly<Record<string, () => unknown>> | undefined
}

/** A state in which a test puts a policy, as the `TestPolicy` layer of that name does. */
export type Double = "passthrough" | "open" | "full" | "limited" | "timingOut"

/** What is around the policies. Each is named by its key in the first argument. */
export interface Options<Name extends string = string> {
  /** Values to lay over those in code: from files and then the environment, or from the environment alone. */
  readonly settings?: Settings.Options | "environment" | undefined
  readonly health?: HealthOptions<Name> | undefined
  /** Shares policies with the other instances. `redis` comes from `effect-resilience/node/redis`. */
  readonly fleet?:
    | (Omit<Fleet.Options<never, unknown, never>, "policies"> & { readonly policies: ReadonlyArray<Name> })
    | undefined
  /** Takes the toolkit's log. Default: the console. */
  readonly log?: ((entry: LogEntry) => void) | undefined
  /** For tests. */
  readonly doubles?: { readonly [_ in Name]?: Double } | undefined
  /** Effect's services for the policies to use, such as a tracer or a metric registry. */
  readonly provide?: Layer.Layer<never, unknown> | undefined
}

/** What `addMetricsTo` needs of a prom-client `Registry`. */
export interface Registry {
  getMetricsAsArray: () => ReadonlyArray<unknown>
  registerMetric(metric: never): void
  removeSingleMetric(name: string): void
}

/** Policies that live until `close`. It holds their state, so make it once for the process. */
export interface Resilience<Entries = Readonly<Record<string, unknown>>> extends AsyncDisposable {
  readonly policies: { readonly [Name in keyof Entries]: Runner<PolicyOf<Entries[Name]>> }
  /** Provides these very policies, by their service classes, and `Health`, to code that is written with Effect. */
  readonly layer: Layer.Layer<Health.Health | Effect.Services<Extract<Entries[keyof Entries], Settings.Service>>>
  readonly health: () => Promise<Health.Report>
  /** In Prometheus's text format. */
  readonly metrics: () => string
  /** Makes the metrics part of a prom-client registry, until `close`. */
  readonly addMetricsTo: (registry: Registry) => void
  /** Reports unready, lets each `NodeIngress.guard` drain, and then stops whatever runs in the background. */
  readonly close: () => Promise<void>
}

/** Any of them, seen only by the names of its policies. */
export interface Any<Name extends string = string> extends Pick<Resilience, "close" | "health"> {
  readonly policies: { readonly [_ in Name]: { readonly policy: Policy.Any } }
}

/**
 * Builds the policies. It rejects with `InvalidOptions` or `InvalidSettings`, which list all that is wrong.
 *
 * @example
 * ```ts
 * import { Resilience } from "effect-resilience/promise"
 * import { setTimeout } from "node:timers/promises"
 *
 * const resilience = await Resilience.make({ stock: { retry: {}, circuitBreaker: {}, timeout: "1 second" } })
 * const { stock } = resilience.policies
 * await stock.run((signal) => setTimeout(10, 3, { signal }), { idempotent: true })
 * await resilience.close()
 * ```
 */
export const make = <const Entries extends Readonly<Record<string, Entry>>>(
  policies: Entries & NoInfer<Known<Entries>>,
  options: NoInfer<Options<keyof Entries & string>> = {}
): Promise<Resilience<Entries>> => Effect.runPromise(build(policies, options as Options)) as Promise<never>

/**
 * Under `NodeIngress.guard`: frees the calls inside `work` from the request's deadline and from its client's leaving. It
 * is for steps that must all be taken once the first has been, and for background work. If `work` gives a promise, this gives
 * a new one, and `close` waits for it.
 */
export const detach = outsideRequest as <A>(work: () => A) => A extends Promise<infer Value> ? Promise<Value> : A
