import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import { isUnavailable, type Unavailable } from "../../../Errors.ts"
import { type Core, coreOf, type RunOptions, untyped } from "../../../internal/kit.ts"
import type { Classify } from "../../../Options.ts"
import type { Any } from "../../../Policy.ts"
import { type Notes, reasonOf } from "./Notes.ts"
import { describeError, type Origin, toServerResponse } from "./problem.ts"
import type { Upload } from "./Upload.ts"

export type Handler<E> = Effect.Effect<HttpServerResponse, E>

/** Turns the toolkit's errors into responses. A defect beside the error is left for the server to report. */
export const answer = <E>(cause: Cause.Cause<E>, origin: Origin, revealDetails: boolean, notes: Notes): Handler<E> => {
  const error = cause.reasons.find(Cause.isFailReason)?.error
  if (!isUnavailable(error) || Cause.hasDies(cause)) return Effect.failCause(cause)
  notes.log(error.policy, reasonOf(error))
  return Effect.succeed(toServerResponse(describeError(error, origin, revealDetails)))
}

/**
 * The server's own policy. Neither a sick dependency nor a client's bad or slow request counts against it. If they
 * did, any of them could open its circuit and take every route down.
 */
export class Front {
  private readonly policy: Any
  private readonly core: Core
  private readonly revealDetails: boolean
  private readonly fromDependency = new WeakSet<object>()
  private readonly call: Omit<RunOptions<HttpServerResponse>, "expected">

  constructor(policy: Any, revealDetails: boolean) {
    this.policy = policy
    this.core = coreOf(policy)!
    this.revealDetails = revealDetails
    this.call = { classify: this.classify, runsOnce: true, isLocal: true }
  }

  /** In milliseconds. */
  get deadline(): number {
    return this.core.plan.config.deadline
  }

  get hasTimeLimit(): boolean {
    const { deadline, timeout } = this.core.plan.config
    return deadline !== Infinity || timeout.duration !== Infinity
  }

  /** Whether it matters to the policy how long a handler takes. */
  get judgesTime(): boolean {
    const { bulkhead, circuitBreaker } = this.core.config
    return this.hasTimeLimit || circuitBreaker !== undefined || Boolean(bulkhead?.adaptive)
  }

  admit<E>(handler: Handler<E>, notes: Notes, upload: Upload | undefined): Handler<E | Unavailable> {
    // Errors are told apart by where they are caught, not by name, which a dependency's policy may share.
    const answered = Effect.catchCause(handler, (cause) =>
      Effect.map(answer(cause, "dependency", this.revealDetails, notes), (response) => {
        this.fromDependency.add(response)
        return response
      })
    )
    return untyped(this.policy).protect(answered, upload ? { ...this.call, lostTime: upload } : this.call)
  }

  private readonly classify: Classify<HttpServerResponse> = (exit) => {
    if (exit._tag === "Success" && this.fromDependency.has(exit.value)) return "ignore"
    return this.core.config.classify?.(exit) ?? (exit._tag === "Success" ? "success" : "ignore")
  }
}
