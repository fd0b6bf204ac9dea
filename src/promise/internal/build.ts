/** Builds the policies of a `Resilience`, and what is around them, in one scope. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Scope from "effect/Scope"
import { InvalidOptions } from "../../Errors.ts"
import * as Health from "../../Health.ts"
import { callback, decodeOrThrow, isPolicyService, leaf, optional, show, Struct } from "../../internal/kit.ts"
import * as Policy from "../../Policy.ts"
import * as Settings from "../../Settings.ts"
import type { Any, Double, Entry, HealthOptions, Options, Resilience } from "../Resilience.ts"
import { forEffects } from "./calls.ts"
import { faceOf } from "./face.ts"
import { Files, loggingTo } from "./platform.ts"
import { addMetricsTo } from "./promClient.ts"

type Service = Policy.Declared<never, string, Policy.Any>

/** What the package's servers use of a `Resilience`. */
export interface Inside {
  readonly context: Context.Context<Health.Health>
  readonly scope: Scope.Scope
  /** Closed first, once the instance reports unready. Its finalizers run side by side. */
  readonly servers: Scope.Scope
}

const INSIDE = Symbol.for("effect-resilience/Resilience")

export const insideOf = (resilience: Any): Inside => {
  if (Predicate.hasProperty(resilience, INSIDE)) return resilience[INSIDE] as Inside
  const hint = Predicate.isPromise(resilience) ? "a promise, which must be awaited" : show(resilience)
  throw new TypeError(`Expected what Resilience.make gives, got ${hint}`)
}

/** Throws unless there is one of that name. */
export const named = <A>(all: Readonly<Record<string, A>>, name: unknown, owner: string, ...path: Array<string>): A => {
  if (typeof name === "string" && Object.hasOwn(all, name)) return all[name]!
  const message = `expected one of ${Object.keys(all).join(", ")}, got ${show(name)}`
  throw new InvalidOptions({ policy: owner, problems: [{ path, message }] })
}

/** The insides of each are checked by the module that it is for. */
const group = optional(leaf({ kind: "code" }, "an object", Predicate.isObject))

const OptionsSchema = Struct({
  settings: optional(
    leaf(
      { kind: "code" },
      'an object with a file, or "environment"',
      (input) => input === "environment" || Predicate.isObject(input)
    )
  ),
  health: group,
  fleet: group,
  doubles: group,
  log: optional(callback()),
  provide: optional(leaf({ kind: "code" }, "a layer", Layer.isLayer))
})

export const build = Effect.fnUntraced(function* (entries: Readonly<Record<string, Entry>>, options: Options) {
  if (!Predicate.isObject(entries))
    throw new TypeError(`Resilience.make: expected policies by name, got ${show(entries)}`)
  decodeOrThrow("Resilience", OptionsSchema, options)
  const scope = Scope.makeUnsafe()
  const around = Layer.merge(options.provide ?? Layer.empty, options.log ? loggingTo(options.log) : Layer.empty)
  return yield* Layer.buildWithScope(around, scope).pipe(
    Effect.flatMap((context) => Effect.provideContext(assemble(entries, options, scope), context)),
    Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause)))
  )
})

const assemble = Effect.fnUntraced(function* (
  entries: Readonly<Record<string, Entry>>,
  { doubles = {}, fleet, health = {}, settings }: Options,
  scope: Scope.Closeable
): Effect.fn.Return<Resilience, unknown> {
  const sources = Record.map(entries, (entry, name) =>
    Policy.isPolicy(entry) || isPolicyService(entry)
      ? (entry as Policy.Any | Service)
      : (Policy.Service<never>()(name, forEffects(entry as object)) as unknown as Service)
  )
  const declared = Record.filter(sources, (source): source is Service => !Policy.isPolicy(source))
  const wanted = Object.entries(doubles).filter(([, double]) => double !== undefined)
  const doubled = new Set(wanted.map(([name]) => declared[name]))
  const real = Object.values(declared).filter((service) => !doubled.has(service))
  const layers = [layerOf(real, settings), ...(yield* Effect.promise(() => doublesOf(declared, wanted)))] as const
  // It closes after the policies, so that their backlog has ended by then, and the shares can go back at once.
  const fleetScope = yield* Scope.fork(scope)
  const services = yield* Layer.buildWithScope(Layer.mergeAll(...layers), scope)
  const policies = Record.map(sources, (source) => (Policy.isPolicy(source) ? source : Context.get(services, source)))

  if (fleet !== undefined) {
    // Loaded only if it is used, as the doubles are, so that a bundler can leave it out of the main file.
    const Fleet = yield* Effect.promise(() => import("../../redis/Fleet.ts"))
    const shared = [fleet.policies].flat().map((name) => named(policies, name, "Fleet", "policies"))
    yield* Layer.buildWithScope(Fleet.layer({ ...fleet, policies: shared }), fleetScope)
  }
  const monitor = yield* Scope.provide(
    Health.make(healthOptions(policies, health)),
    scope
  ) as Effect.Effect<Health.Monitor>
  const provided = Context.add(services, Health.Health, monitor)
  const context = Context.merge(yield* Effect.context<never>(), provided)
  const servers = Scope.makeUnsafe("parallel")
  const closing = Effect.all([monitor.drain, Scope.close(servers, Exit.void), Scope.close(scope, Exit.void)], {
    discard: true
  })
  const closeOnce = yield* Effect.cached(closing)
  const close = (): Promise<void> => Effect.runPromiseWith(context)(closeOnce)
  const resilience: Omit<Resilience, typeof Symbol.asyncDispose> = {
    policies: Record.map(policies, (policy) => faceOf(policy, context)) as never,
    layer: Layer.succeedContext(provided),
    health: () => Effect.runPromiseWith(context)(monitor.report),
    metrics: () => PrometheusMetrics.formatUnsafe(context),
    addMetricsTo: (registry) => Effect.runSync(Scope.addFinalizer(scope, Effect.sync(addMetricsTo(registry, context)))),
    close
  }
  return Object.assign(resilience, {
    [Symbol.asyncDispose]: close,
    [INSIDE]: { context, scope, servers } satisfies Inside
  })
})

const layerOf = (services: ReadonlyArray<Service>, settings: Options["settings"]): Layer.Layer<never, unknown> =>
  typeof settings === "object"
    ? Layer.provide(Settings.layer(services, settings), Files)
    : Layer.mergeAll(Layer.empty, ...services.map((service) => (settings ? service.layerConfig : service.layer)))

const doublesOf = async (
  declared: Readonly<Record<string, Service>>,
  wanted: ReadonlyArray<[name: string, double: unknown]>
): Promise<ReadonlyArray<Layer.Layer<never>>> => {
  if (wanted.length === 0) return []
  const { full, limited, open, passthrough, timingOut } = await import("../../testing/TestPolicy.ts")
  const kinds: Record<Double, (service: never) => Layer.Layer<never>> = { passthrough, open, full, limited, timingOut }
  return wanted.map(([name, double]) =>
    named(kinds, double, "Resilience", "doubles", name)(named(declared, name, "Resilience", "doubles") as never)
  )
}

const healthOptions = (policies: Readonly<Record<string, Policy.Any>>, given: HealthOptions): Health.Options => ({
  ...given,
  policies: Object.values(policies),
  ingress: given.ingress === undefined ? undefined : named(policies, given.ingress, "Health", "ingress"),
  unreadyWhenOpen: given.unreadyWhenOpen?.map((name) => named(policies, name, "Health", "unreadyWhenOpen")),
  checks: Record.map(given.checks ?? {}, (check) =>
    Effect.tryPromise({ try: async () => check(), catch: (error) => error })
  )
})
