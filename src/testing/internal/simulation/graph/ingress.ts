/** What `Ingress` does for a server, without the HTTP. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Deadline from "../../../../Deadline.ts"
import { isRefusal, isUnavailable } from "../../../../Errors.ts"
import { describeError, type Origin, SHOULD_RETRY } from "../../../../http/internal/server/problem.ts"
import {
  CurrentEnclosing,
  CurrentGivingUpListener,
  enclosingOf,
  makeCore,
  policyOf,
  type RunOptions,
  SECTION_KINDS,
  timeToTell,
  untyped
} from "../../../../internal/kit.ts"
import { DependencyError } from "../../../Scenario.ts"
import type { Building } from "../client.ts"
import type { NamedOptions } from "../policies.ts"
import type { Server } from "../Server.ts"
import type { Call, Send, World } from "../World.ts"

/** The answer to a request that failed with `error`. Any but the toolkit's own gives a 500. */
export const failureFor = (error: unknown, origin: Origin = "dependency"): DependencyError => {
  if (!isUnavailable(error)) return new DependencyError({ status: 500 })
  const { headers, status } = describeError(error, origin, false)
  return new DependencyError({ headers, status })
}

/** The policy is given the handler's exit as a value, since a failed handler does not count against it. */
const asFront: RunOptions<Exit.Exit<void, unknown>> = {
  classify: (exit) => (Exit.isSuccess(exit) && Exit.isSuccess(exit.value) ? "success" : "ignore"),
  runsOnce: true,
  isLocal: true
}

export const behindIngress = Effect.fnUntraced(function* (
  { options, policyName }: NamedOptions,
  { journal, time }: World,
  server: Server,
  callAll: Send
): Building<Send> {
  const policy = untyped(policyOf(yield* makeCore(policyName, options, { kinds: SECTION_KINDS })))
  const ownFailure = (error: unknown): DependencyError => {
    if (isRefusal(error)) journal.refused.add(time.now, 1)
    return failureFor(error, "own")
  }
  return (kind) => {
    const calls = Effect.mapError(callAll(kind), (error) => failureFor(error))
    const handler = Effect.contextWith((context: Context.Context<never>) =>
      server.handle(kind, () => Effect.runForkWith(context)(calls), "drop")
    )
    return acrossTheNetwork((timeLeft) =>
      Effect.flatten(
        Effect.mapError(Deadline.within(policy.protect(Effect.exit(handler), asFront), timeLeft), ownFailure)
      )
    )
  }
})

/** The server learns of its caller's time limits only how long is left, and says in its answer whether it gave up. */
const acrossTheNetwork = (serve: (timeLeft: number) => Call): Call =>
  Effect.withFiber((caller) => {
    let hasGivenUp = false
    const context = caller.context.pipe(
      Context.omit(CurrentEnclosing),
      Context.add(CurrentGivingUpListener, { gaveUp: () => (hasGivenUp = true) })
    )
    const fiber = Effect.runForkWith(context)(serve(timeToTell(enclosingOf(caller))))
    return Fiber.join(fiber).pipe(
      Effect.mapError((error) =>
        hasGivenUp && error instanceof DependencyError
          ? new DependencyError({ status: error.status, headers: { ...error.headers, [SHOULD_RETRY]: "false" } })
          : error
      ),
      Effect.onInterrupt(() => Effect.sync(() => fiber.interruptUnsafe()))
    )
  })
