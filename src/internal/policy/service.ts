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
  return Object.assign(service, {
    [ServiceTypeId]: ServiceTypeId,
    policyName: name,
    options,
    layer: Layer.effect(service, build(options)),
    layerConfig: Layer.effect(service, Effect.flatMap(withEnvironment(name, options, check), build)),
    "~build": build,
    "~check": check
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

const withEnvironment = Effect.fnUntraced(function* (name: string, inCode: Options, check: Declaration["~check"]) {
  yield* Effect.orDie(validate(name, inCode))
  const environment = yield* readEnvironment([{ policyName: name, options: inCode }], { refuses: "none" })
  const { options, problems } = optionsAfter({ policyName: name, options: inCode, "~check": check }, [environment])
  const all = [...environment.problems, ...problems]
  return all.length > 0 ? yield* invalidOptions(name, all) : options
})
