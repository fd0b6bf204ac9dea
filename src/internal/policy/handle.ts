/** What users hold of a policy, and how the package's own modules get at the state behind it. */
import * as Effect from "effect/Effect"
import * as Inspectable from "effect/Inspectable"
import { pipeArguments } from "effect/Pipeable"
import * as Scheduler from "effect/Scheduler"
import type * as Stream from "effect/Stream"
import type { InvalidOptions, Unavailable } from "../../Errors.ts"
import type { Overrides } from "../../Options.ts"
import type { Any, PromiseOptions } from "../../Policy.ts"
import type { Config } from "../config/Config.ts"
import { configure } from "../config/configure.ts"
import { applyOverrides } from "../config/overrides.ts"
import { sectionsOf } from "../config/sections.ts"
import { PolicyTypeId } from "../model/source.ts"
import type { StreamRunOptions } from "../stream/stream.ts"
import type { RunOptions } from "../runner/RunOptions.ts"
import type { Pool } from "../balancer/Pool.ts"
import type { Core } from "./Core.ts"
import type { Members } from "../keyed/Members.ts"

/** How a policy runs work, without the types that depend on its sections. */
export interface Runner {
  readonly protect: <A, E, R>(
    effect: Effect.Effect<A, E, R>,
    call?: RunOptions<A, E>
  ) => Effect.Effect<A, E | Unavailable, R>
  readonly protectStream: <A, E, R>(
    stream: Stream.Stream<A, E, R>,
    call?: StreamRunOptions<A, E>
  ) => Stream.Stream<A, E | Unavailable, R>
}

/** A runner that also takes promises. */
export interface FullRunner extends Runner {
  readonly tryPromise: <A, E>(
    options: PromiseOptions<A, E>,
    call?: RunOptions<A, E>
  ) => Effect.Effect<A, E | Unavailable>
}

export type PolicyState = Core | Members | Pool

const IDS = { single: "Policy", keyed: "KeyedPolicy", balanced: "Balancer" }

const State = Symbol.for("effect-resilience/PolicyState")

/** What every kind of policy has. The rest is assigned to it. */
export class Handle extends Inspectable.Class implements Omit<Any, "snapshot"> {
  readonly [PolicyTypeId] = PolicyTypeId
  readonly [State]: PolicyState
  readonly name: string
  readonly events: Any["events"]
  readonly reconfigure: (overrides: Overrides<never>) => Effect.Effect<void, InvalidOptions>

  constructor(state: PolicyState) {
    super()
    this[State] = state
    this.name = state.name
    this.events = state.reporter.events
    this.reconfigure = (overrides) =>
      Effect.suspend(() => applyOverrides(state.name, state.config.options, overrides)).pipe(
        Effect.flatMap((options) => configure(state.name, options)),
        Effect.map((config) => state.reconfigure(config)),
        // A yield between reading the config and writing it would lose another fiber's change.
        Effect.provideService(Scheduler.PreventSchedulerYield, true)
      )
  }

  pipe(): unknown {
    return pipeArguments(this, arguments)
  }

  toJSON(): unknown {
    const { config, kind, name } = this[State]
    return { _id: IDS[kind], name, sections: sectionsOf(config.options) }
  }
}

export const stateOf = (policy: Any): PolicyState => (policy as Any & Pick<Handle, typeof State>)[State]

/** Nothing for a keyed policy or a balancer, which has a core for each key or endpoint. */
export const coreOf = (policy: Any): Core | undefined => {
  const state = stateOf(policy)
  return state.kind === "single" ? state : undefined
}

/** What a call will go by, which for a key may differ from the policy's own. */
export const configFor = (policy: Any, key: string | undefined): Config => {
  const state = stateOf(policy)
  return state.kind === "keyed" ? state.configFor(key!) : state.config
}

/** For code that serves every policy without keys, and states the exact error type itself. */
export const untyped = (policy: Any): FullRunner => policy as Any & FullRunner
