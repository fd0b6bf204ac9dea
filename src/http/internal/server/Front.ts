import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import {
  type Config,
  configFor,
  coreOf,
  failureOf,
  type LostTime,
  NO_CLOCK,
  recognize,
  type Runner,
  runnerFor,
  untyped
} from "../../../internal/kit.ts"
import type { Verdict } from "../../../Options.ts"
import type { Any } from "../../../Policy.ts"

type Handler<A> = Effect.Effect<A, unknown>

/** `Effect.orDie` makes a defect of a dependency's error or a client's, and that is still no bug of the server's. */
const isAnothersError = (result: unknown): boolean =>
  result instanceof Error && recognize(result, NO_CLOCK) !== undefined

/**
 * The own policy of an HTTP or RPC server. Neither a sick dependency nor a client's bad or slow request counts against it.
 * If they did, any of them could open its circuit and take every route down.
 */
export class Front {
  private readonly runner: Runner
  private readonly state: { readonly config: Config }
  private readonly isFromDependency: (result: unknown) => boolean

  /** `isFromDependency` knows the answers to errors of the handler's own calls. A keyed policy needs one for each request. */
  constructor(policy: Any, isFromDependency: Front["isFromDependency"], key?: string) {
    const core = coreOf(policy)
    this.runner = core ? untyped(policy) : runnerFor(policy, key!)
    this.state = core ?? { config: configFor(policy, key) }
    this.isFromDependency = isFromDependency
  }

  /** In milliseconds. */
  get deadline(): number {
    const { deadline, observeOnly } = this.state.config
    return observeOnly ? Infinity : deadline
  }

  get hasTimeLimit(): boolean {
    const { deadline, observeOnly, timeout } = this.state.config
    return !observeOnly && (deadline !== Infinity || timeout.duration !== Infinity)
  }

  /** Whether it matters to the policy how long a handler takes. */
  get judgesTime(): boolean {
    const { bulkhead, circuitBreaker } = this.state.config
    return this.hasTimeLimit || circuitBreaker !== undefined || Boolean(bulkhead?.adaptive)
  }

  /** If the caller's time runs out first, the policy's deadline could never be reached, and is not worth a fiber. */
  admit<A>(handler: Handler<A>, lostTime?: LostTime, callersTime = Infinity): Handler<A> {
    const ownDeadline = callersTime <= this.deadline ? Infinity : undefined
    const call = {
      classify: this.classify,
      excuses: isAnothersError,
      runsOnce: true,
      isLocal: true,
      lostTime,
      ownDeadline
    }
    return this.runner.protect(handler, call)
  }

  /** For one long effect that sends a stream. As the consumer of a protected stream it keeps a slot, and is not timed. */
  admitStream<A>(sending: Handler<A>): Handler<A> {
    const slot = this.runner.protectStream(Stream.succeed(undefined), { runsOnce: true, isLocal: true })
    return Stream.runForEach(slot, () => sending) as Handler<A>
  }

  private readonly classify = (exit: Exit.Exit<unknown, unknown>): Verdict => {
    if (this.isFromDependency(failureOf(exit))) return "ignore"
    return this.state.config.classify?.(exit) ?? (exit._tag === "Success" ? "success" : "ignore")
  }
}
