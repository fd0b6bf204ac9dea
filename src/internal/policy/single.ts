/** A policy without keys, as a value and as a service. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { InvalidOptions } from "../../Errors.ts"
import type { Options, Section } from "../../Options.ts"
import type { Circuit, Methods, Policy, ServiceClass } from "../../Policy.ts"
import type { Snapshot } from "../../Snapshot.ts"
import type { SectionKind } from "../runner/Section.ts"
import { checkOrder } from "../sections/circuitBreaker/orders.ts"
import { observableEffect, observablePromise } from "../observing/lifting.ts"
import { run } from "../runner/Call.ts"
import { checkedPromise } from "../runner/promiseBody.ts"
import type { Target } from "../runner/Target.ts"
import { protectStream } from "../stream/stream.ts"
import { Core, type CoreOptions } from "./Core.ts"
import { type FullRunner, Handle, untyped } from "./handle.ts"
import { openPolicy } from "./lifetime.ts"
import { protectAll } from "./protectAll.ts"
import { declareService, throughService } from "./service.ts"

export const makeCore = (
  name: string,
  options: Options,
  more: Pick<CoreOptions, "adjust" | "essentials" | "kinds" | "lastGate" | "troubles"> & {
    readonly serviceKey?: string | undefined
  }
): Effect.Effect<Core, InvalidOptions, Scope.Scope> =>
  openPolicy(name, options, more.serviceKey, (config, around) => new Core(name, config, { ...more, ...around }))

export const makePolicy = <S extends Section>(
  name: string,
  options: Options,
  kinds: ReadonlyArray<SectionKind>
): Effect.Effect<Policy<S>, never, Scope.Scope> =>
  Effect.map(Effect.orDie(makeCore(name, options, { kinds })), (core) => policyOf<S>(core))

export const makeService = <Self, Name extends string, S extends Section>(
  name: Name,
  options: Options,
  kinds: ReadonlyArray<SectionKind>
): ServiceClass<Self, Name, S> => {
  const service = declareService<Self, Name, Policy<S>>("Policy", name, options, (options, serviceKey) =>
    Effect.map(makeCore(name, options, { kinds, serviceKey }), (core) => policyOf<S>(core))
  )
  return Object.assign(service, methodsOf<S, Self>(throughService(service, untyped)))
}

/** All of a policy but the ways to run work under it. */
export const controlsOf = <S extends Section>(core: Core): Omit<Policy<S>, keyof Methods<S>> =>
  // The config has the sections `S`, which the compiler cannot follow.
  Object.assign(new Handle(core), {
    snapshot: Effect.sync(() => core.snapshot() as Snapshot<S>),
    circuit: circuitOf(core) as Policy<S>["circuit"]
  })

/** The public face of a core. Test layers replace the runner. */
export const policyOf = <S extends Section>(core: Core, runner: FullRunner = runnerOf(core)): Policy<S> =>
  Object.assign(controlsOf<S>(core), methodsOf<S, never>(runner))

export const circuitOf = (core: Core): Circuit | undefined => {
  const gate = core.breaker
  return (
    gate && {
      force: (order) =>
        Effect.map(checkOrder(core.name, order), ({ for: millis, reason, state }) =>
          gate.order({ state, until: core.timer.now() + millis, reason })
        ),
      forceOpen: Effect.sync(() => gate.order({ state: "Open", until: Infinity })),
      forceClosed: Effect.sync(() => gate.order({ state: "Closed", until: Infinity })),
      reset: Effect.sync(() => gate.order("Reset"))
    }
  )
}

export const runnerOf = (target: Target): FullRunner => ({
  tryPromise: (work, call) => run(target, observablePromise, checkedPromise(work), call),
  protect: (work, call) => run(target, observableEffect, work, call),
  protectStream: (work, call) => protectStream(target, work, call)
})

/** Data-first or data-last, as with `dual`, which would cost a call more than its gates do. */
export const eitherWay =
  (isWork: (value: unknown) => boolean, method: (work: never, call: never) => unknown) =>
  (first: never, second: never): unknown =>
    second !== undefined || isWork(first) ? method(first, second) : (work: never) => method(work, first)

/** `Effect.isEffect` shares its look-up with all of Effect's guards, so an engine cannot cache it. */
export const isEffect = (value: unknown): boolean =>
  (value as Effect.Effect<unknown> | undefined)?.[Effect.TypeId] !== undefined

const methodsOf = <S extends Section, Needs>(runner: FullRunner): Methods<S, Needs> => ({
  tryPromise: runner.tryPromise as Methods<S, Needs>["tryPromise"],
  protectAll: protectAll.bind(undefined, runner) as Methods<S, Needs>["protectAll"],
  protect: eitherWay(isEffect, runner.protect) as Methods<S, Needs>["protect"],
  protectStream: eitherWay(Stream.isStream, runner.protectStream) as Methods<S, Needs>["protectStream"]
})
