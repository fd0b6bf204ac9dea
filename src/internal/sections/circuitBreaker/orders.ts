/** What an operator can tell a circuit. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { InvalidOptions } from "../../../Errors.ts"
import type { Order } from "../../../Policy.ts"
import { invalidOptions } from "../../model/errors.ts"
import { leaf, oneOf, optional, Struct } from "../../options/Option.ts"
import { decode } from "../../options/problems.ts"
import { PositiveDuration } from "../../options/schema.ts"

/** A reason is logged, kept in snapshots and sent to every instance of a fleet. */
const LONGEST_REASON = 200

/** An order to hold a circuit in one state. */
export interface ForcedState {
  readonly state: "Open" | "Closed"
  /** When it ends, by `Timer.now`. `Infinity` lasts until a reset. */
  readonly until: number
  readonly reason?: string | undefined
}

export type CircuitOrder = ForcedState | "Reset"

const OrderSchema = Struct({
  state: oneOf(["Open", "Closed"], '"Open" or "Closed"'),
  for: PositiveDuration,
  reason: optional(
    leaf<string>(
      { kind: "code" },
      `text of up to ${LONGEST_REASON} characters`,
      (input) => typeof input === "string" && input.length <= LONGEST_REASON
    )
  )
})

/** Checks an order as the user wrote it. `for` becomes milliseconds. */
export const checkOrder = (policy: string, order: Order): Effect.Effect<typeof OrderSchema.Type, InvalidOptions> =>
  Effect.suspend(() =>
    Effect.fromResult(Result.mapError(decode(OrderSchema, order), (problems) => invalidOptions(policy, problems)))
  )
