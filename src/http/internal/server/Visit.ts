import type * as Fiber from "effect/Fiber"
import type { GivingUpListener, LostTime } from "../../../internal/kit.ts"
import type { ErrorResponse } from "../../Ingress.ts"
import type { Handler, Limit } from "./toItsEnd.ts"

export type Headers = Readonly<Record<string, string | undefined>>

/** One request, as a server shows it to the `Entrance`. `Response` is what that server's handlers give. */
export interface Visit<Request, Response> extends GivingUpListener {
  readonly request: Request
  readonly headers: Headers
  /** Runs the handler, which ends when there is a response. */
  handleUnder(limit: Limit<Response>): Handler<Response>
  /** If the request can have a body: times the handler's wait for it, and calls `onEnd` once all of it has been read. */
  timeUpload(fiber: Fiber.Fiber<unknown, unknown>, onEnd: () => void): LostTime | undefined
  /** They go on the response, whoever makes it. */
  addHeaders(headers: Readonly<Record<string, string>>): void
  /** Answers in place of the handler. `policy` and `reason` are for the log. */
  answer(response: ErrorResponse, policy: string, reason: string): Response
}
