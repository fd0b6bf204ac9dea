import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import { type Core, coreOf, type LostTime, untyped } from "../../../internal/kit.ts"
import type { Verdict } from "../../../Options.ts"
import type { Any } from "../../../Policy.ts"

/**
 * The server's own policy. Neither a sick dependency nor a client's bad or slow request counts against it. If they
 * did, any of them could open its circuit and take every route down.
 */
export class Front {
  /** The answers to errors of the handler's own calls. */
  readonly fromDependency = new WeakSet<object>()
  private readonly policy: Any
  private readonly core: Core

  constructor(policy: Any) {
    this.policy = policy
    this.core = coreOf(policy)!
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

  /** If the caller's time runs out first, the policy's deadline could never be reached, and is not worth a fiber. */
  admit<A extends object>(
    handler: Effect.Effect<A, unknown>,
    lostTime: LostTime | undefined,
    callersTime: number
  ): Effect.Effect<A, unknown> {
    const ownDeadline = callersTime <= this.deadline ? Infinity : undefined
    const call = { classify: this.classify, runsOnce: true, isLocal: true, lostTime, ownDeadline }
    return untyped(this.policy).protect(handler, call)
  }

  private readonly classify = (exit: Exit.Exit<object, unknown>): Verdict => {
    if (exit._tag === "Success" && this.fromDependency.has(exit.value)) return "ignore"
    return this.core.config.classify?.(exit) ?? (exit._tag === "Success" ? "success" : "ignore")
  }
}
