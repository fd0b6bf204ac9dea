import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Tenant } from "../../Tenant.ts"

/** Decides when a server's requests start, by the CPU that is left. A platform provides it, and the servers use it. */
export interface Door {
  /** Whether a request may start at once. If not, it must `wait`. */
  tryEnter(): boolean
  /** Gives true when it is the request's turn, or false if it is shed. */
  wait(rank: number, tenant: Tenant): Effect.Effect<boolean>
}

export const CurrentDoor = Context.Reference<Door | undefined>("effect-resilience/Door", {
  defaultValue: () => undefined
})
