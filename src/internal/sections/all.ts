import { BreakerGate } from "./circuitBreaker/BreakerGate.ts"
import { BulkheadGate } from "./bulkhead/BulkheadGate.ts"
import type { GateKind } from "../runner/Gate.ts"
import { RateGate } from "./rateLimit/RateGate.ts"

/**
 * In the order that an attempt passes them. Importing this puts every gate in a program's bundle, so the code that all
 * policies share is handed its gates instead.
 */
export const GATES: ReadonlyArray<GateKind> = [BreakerGate, RateGate, BulkheadGate]
