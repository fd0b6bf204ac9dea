/** Lets a recorder see a policy's attempts. A policy that has no tap runs as if there were no such thing. */
import type { Identity } from "../model/refusals.ts"
import type { Gate } from "../runner/Gate.ts"
import type { Plan, WaitingGate } from "../runner/Plan.ts"

/** Wraps a gate, and leaves its answers as they are. */
export type Tap = (gate: Gate | WaitingGate | undefined) => WaitingGate

/** By policy, so that a keyed policy's later keys have them too. A core sees a change once it has made a new plan. */
export const taps = new WeakMap<Identity, ReadonlyArray<Tap>>()

export const tapped = (policy: Identity, plan: Plan): Plan =>
  taps.get(policy)?.reduce((it, tap) => ({ ...it, gate: tap(it.gate), waitingGate: tap(it.waitingGate) }), plan) ?? plan
