import type { Gate } from "./Gate.ts"
import type { Budget } from "../sections/retry/machines/Budget.ts"
import type { CallConfig } from "../model/CallConfig.ts"
import type { Identity } from "../model/refusals.ts"
import type { Reporter } from "../telemetry/Reporter.ts"
import type { Timer } from "../time/Timer.ts"
import type { HedgeDelay } from "../sections/hedge/HedgeDelay.ts"

/** What a call needs of its policy. */
export interface Host {
  readonly name: string
  readonly identity: Identity
  readonly config: CallConfig
  readonly timer: Timer
  readonly reporter: Reporter
  /** In the order that an attempt passes them. */
  readonly gates: ReadonlyArray<Gate>
  readonly hasSlots: boolean
  /** Set if the policy retries or hedges. */
  readonly budget: Budget | undefined
  readonly hedgeDelay: HedgeDelay | undefined
}
