/** Whose gates a call passes, and by what settings it runs. */
import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Unavailable } from "../../Errors.ts"
import type { Identity } from "../model/refusals.ts"
import type { Ailment } from "../sql/drivers.ts"
import type { Reporter } from "../telemetry/Reporter.ts"
import type { Timer } from "../time/Timer.ts"
import type { Route } from "./Gate.ts"
import type { Plan } from "./Plan.ts"
import type { AnyOptions } from "./RunOptions.ts"

/** What a call needs of its policy. */
export interface Host {
  readonly name: string
  readonly identity: Identity
  readonly plan: Plan
  readonly timer: Timer
  readonly reporter: Reporter
  /** What a statement has found wrong with its connection, until the next one has swept the pool. */
  sqlAilment: Ailment | undefined
}

/** Where one call runs. */
export interface Place {
  readonly host: Host
  /** Set if a gate chooses an endpoint for each attempt. */
  readonly route?: Route | undefined
  /** Gives the attempt that is starting its work, where that depends on its endpoint. */
  workFor?(work: never, caller: Fiber.Fiber<unknown, unknown>): unknown
  /** Called once, when the call has returned and none of its work is running. */
  release?(): void
}

/** A fixed policy, one key of a keyed policy, or a balancer's endpoints. */
export interface Target {
  /** The place for a call, or its refusal if there is none. */
  enter(caller: Fiber.Fiber<unknown, unknown>, options: AnyOptions | undefined): Place | NoPlace
}

export interface NoPlace {
  readonly host: undefined
  readonly refusal: Effect.Effect<never, Unavailable>
}
