/** A keyed policy, as a value and as a service. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { BulkheadFull, InvalidOptions } from "../../Errors.ts"
import type { Circuit, KeyedPolicy, KeyOptions, Methods, ServiceClass } from "../../KeyedPolicy.ts"
import type { Options, Section } from "../../Options.ts"
import type * as Policy from "../../Policy.ts"
import { checkOrder } from "../sections/circuitBreaker/orders.ts"
import { decodeOrThrow } from "../options/problems.ts"
import type { Target } from "../runner/Target.ts"
import { type FullRunner, Handle } from "../policy/handle.ts"
import { openPolicy } from "../policy/lifetime.ts"
import { KeysSchema, Members, type Pinned } from "./Members.ts"
import { protectAll } from "../policy/protectAll.ts"
import { declareService, throughService } from "../policy/service.ts"
import { circuitOf, eitherWay, isEffect, runnerOf } from "../policy/single.ts"

export const makeMembers = (
  name: string,
  options: Options,
  keys: object,
  serviceKey?: string
): Effect.Effect<Members, InvalidOptions, Scope.Scope> =>
  openPolicy(name, options, serviceKey, (...rest) => new Members(name, decodeOrThrow(name, KeysSchema, keys), ...rest))

/** The public face of a keyed policy. Test layers give a runner of their own for a key. */
export const keyedOf = <S extends Section>(
  members: Members,
  runner: (key: string) => FullRunner = (key) => runnerOf(targetOf(members, key))
): KeyedPolicy<S> =>
  // The config has the sections `S`, which the compiler cannot follow.
  Object.assign(new Handle(members), methodsOf<S, never>(runner), {
    snapshot: Effect.sync(() => members.snapshot()),
    snapshotOf: (key: string) =>
      Effect.sync(() => Option.fromUndefinedOr(members.find(key)?.snapshot() as Policy.Snapshot<S> | undefined)),
    circuit: (members.config.circuitBreaker && keyedCircuit(members)) as KeyedPolicy<S>["circuit"]
  })

export const makeKeyedService = <Self, Name extends string, S extends Section>(
  name: Name,
  options: Options,
  keys: KeyOptions<S>
): ServiceClass<Self, Name, S> => {
  const service = declareService<Self, Name, KeyedPolicy<S>>("KeyedPolicy", name, options, (options, serviceKey) =>
    Effect.map(makeMembers(name, options, keys, serviceKey), (members) => keyedOf<S>(members))
  )
  const runner = (key: string): FullRunner => throughService(service, (policy) => runnerFor(policy, key))
  return Object.assign(service, methodsOf<S, Self>(runner), { "~keys": keys })
}

type KeyFirst<T, Argument, Result> = Readonly<Record<keyof T, (key: string, work: Argument, call: Argument) => Result>>

/** One key of a keyed policy, for code that states the exact error type itself. */
export const runnerFor = (policy: Policy.Any, key: string): FullRunner => {
  const keyed = policy as Policy.Any & KeyFirst<FullRunner, unknown, never>
  return {
    tryPromise: (options, call) => keyed.tryPromise(key, options, call),
    protect: (effect, call) => keyed.protect(key, effect, call),
    protectStream: (stream, call) => keyed.protectStream(key, stream, call)
  }
}

/** A call keeps its key pinned until none of its work is running. */
const targetOf = (members: Members, key: string): Target => ({
  enter: (caller, options) => {
    members.reporter.countTenant("calls", caller)
    return members.enter(key, options?.wait) ?? { host: undefined, refusal: members.refuse(key, caller.cache.span) }
  }
})

/** Must run where it cannot be interrupted, or the key could stay pinned. */
const pinning = (members: Members, key: string): Effect.Effect<Pinned, BulkheadFull> =>
  Effect.withFiber((fiber) => {
    const pinned = members.pin(key)
    return pinned === undefined ? members.refuse(key, fiber.cache.span) : Effect.succeed(pinned)
  })

const keyedCircuit = (members: Members): Circuit => {
  const act = <E>(key: string, action: (circuit: Policy.Circuit) => Effect.Effect<void, E>) =>
    Effect.acquireUseRelease(
      pinning(members, key),
      ({ host }) => action(circuitOf(host)!),
      ({ release }) => Effect.sync(release)
    )
  return {
    // Checked first, so that a bad order adds no key.
    force: (key, order) =>
      Effect.flatMap(checkOrder(members.name, order), () => act(key, (circuit) => circuit.force(order))),
    forceOpen: (key) => act(key, (circuit) => circuit.forceOpen),
    forceClosed: (key) => act(key, (circuit) => circuit.forceClosed),
    // An absent key has nothing to reset, and must not take another's place.
    reset: (key) => Effect.suspend(() => (members.find(key) ? act(key, (circuit) => circuit.reset) : Effect.void))
  }
}

/** A policy's methods, with the key first in both forms. */
const methodsOf = <S extends Section, Needs>(runner: (key: string) => FullRunner): Methods<S, Needs> => {
  const methods: KeyFirst<Methods<S>, never, unknown> = {
    tryPromise: (key, work, call) => runner(key).tryPromise(work, call),
    protectAll: (key, service, calls) => protectAll(runner(key), service, calls),
    protect: (key, first, second) => eitherWay(isEffect, runner(key).protect)(first, second),
    protectStream: (key, first, second) => eitherWay(Stream.isStream, runner(key).protectStream)(first, second)
  }
  return methods as Methods<S, Needs>
}
