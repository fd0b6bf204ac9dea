/** The two errors of `/rpc`. A user's own error may have one of these tags, but hardly the field as well. */
import type { Refusal } from "../../../Errors.ts"
import { fieldOf } from "./causes.ts"

const REFUSALS: ReadonlySet<unknown> = new Set(["CircuitOpen", "BulkheadFull", "RateLimited"])

export const isServerRefusal = (error: unknown): error is { readonly reason: Refusal["_tag"] } =>
  fieldOf(error, "_tag") === "ServerRefused" && REFUSALS.has(fieldOf(error, "reason"))

export const isServerUnavailable = (error: unknown): error is { readonly retried: boolean } =>
  fieldOf(error, "_tag") === "ServerUnavailable" && typeof fieldOf(error, "retried") === "boolean"
