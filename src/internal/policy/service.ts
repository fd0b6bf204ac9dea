import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { InvalidOptions } from "../../Errors.ts"
import type { Options } from "../../Options.ts"
import type { Declared } from "../../Policy.ts"
import { validate } from "../config/configure.ts"
import { invalidOptions } from "../model/errors.ts"
import { ServiceTypeId } from "../model/source.ts"
import { doubtsAbout } from "../settings/doubts.ts"
import { readEnvironment } from "../settings/environment.ts"
import { type Declaration, optionsAfter } from "../settings/reading.ts"
import { claimVariables } from "../settings/variables.ts"

/** Kept on the global object, so that two copies of the package do not hand out the same numbers. */
const Declarations = Symbol.for("effect-resilience/declarations")

/** A context key that no other class has, so that two with one name never stand in for each other. */
export const serviceClass = <Self, Name extends string, Shape>(
  kind: string,
  name: Name
): Context.Service<Self, Shape> & (new (_: never) => Context.ServiceClass.Shape<Name, Shape>) => {
  const counter = globalThis as { [Declarations]?: number }
  counter[Declarations] = (counter[Declarations] ?? 0) + 1
  // To the compiler the class is known by its name, as the user wrote it.
  return Context.Service<Self, Shape>()(`effect-resilience/${kind}/${name}#${counter[Declarations]}` as Name)
}

/** What policies, keyed policies, balancers and worker pools have in common as services. */
export const declareService = <Self, Name extends string, Shape>(
  kind: string,
  name: Name,
  options: Options,
  make: (options: Options, serviceKey: string) => Effect.Effect<Shape, InvalidOptions, Scope.Scope>,
  check?: Declaration["~check"]
): Declared<Self, Name, Shape> => {
  const service = serviceClass<Self, Name, Shape>(kind, name)
  const build = (options: Options): Effect.Effect<Shape, never, Scope.Scope> => Effect.orDie(make(options, service.key))
  claimVariables(name, options)
  const declared = Object.assign(service, { policyName: name, options, "~check": check })
  return Object.assign(declared, {
    [ServiceTypeId]: ServiceTypeId,
    layer: Layer.effect(service, build(options)),
    layerConfig: Layer.effect(service, Effect.flatMap(withEnvironment(declared), build)),
    "~build": build
  } as const)
}

type Runs<Result> = (work: never, call: never) => Result

interface AnyRunner {
  readonly tryPromise: Runs<Effect.Effect<unknown, unknown, unknown>>
  readonly protect: Runs<Effect.Effect<unknown, unknown, unknown>>
  readonly protectStream: Runs<Stream.Stream<unknown, unknown, unknown>>
}

/** A runner that hands each call to the policy which the caller's context has for the service. */
export const throughService = <Shape, Runner extends AnyRunner>(
  service: Context.Key<unknown, Shape>,
  runnerOf: (policy: Shape) => Runner
): Runner => {
  const runnerIn = (context: Context.Context<never>): Runner => runnerOf(Context.getUnsafe(context, service))
  const runner: AnyRunner = {
    tryPromise: (work, call) => Effect.withFiber((fiber) => runnerIn(fiber.context).tryPromise(work, call)),
    protect: (work, call) => Effect.withFiber((fiber) => runnerIn(fiber.context).protect(work, call)),
    protectStream: (work, call) =>
      Stream.unwrap(Effect.map(Effect.context(), (context) => runnerIn(context).protectStream(work, call)))
  }
  return runner as Runner
}

const withEnvironment = Effect.fnUntraced(function* (service: Declaration) {
  yield* Effect.orDie(validate(service.policyName, service.options))
  const environment = yield* readEnvironment([service], { refuses: "none" })
  const { options, problems } = optionsAfter(service, [environment])
  const all = [...environment.problems, ...problems]
  if (all.length > 0) return yield* invalidOptions(service.policyName, all)
  for (const doubt of doubtsAbout(service, options)) yield* Effect.logWarning(doubt)
  return options
})
