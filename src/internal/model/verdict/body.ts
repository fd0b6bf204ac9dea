/** What the JSON of an error body, or of a stream's error event, says beyond the status. */
import * as Result from "effect/Result"
import { fieldOf } from "./causes.ts"

const STATUS_OF_WORD: ReadonlyMap<unknown, number> = new Map([
  ["insufficient_quota", 402],
  ["rate_limit_error", 429],
  ["api_error", 500],
  ["server_error", 500],
  ["overloaded_error", 529]
])

export const factsInBody = (text: string): { readonly status: number | undefined; readonly wait: number } => {
  const error = fieldOf(Result.getOrUndefined(Result.try(() => JSON.parse(text))), "error")
  const status = STATUS_OF_WORD.get(fieldOf(error, "code")) ?? STATUS_OF_WORD.get(fieldOf(error, "type"))
  return { status, wait: Number(/"retryDelay": *"([\d.]+)s"/.exec(text)?.[1] ?? 0) * 1000 }
}
