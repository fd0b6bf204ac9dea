import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Module, Tasks } from "../../WorkerTask.ts"
import { Handlers } from "./Handlers.ts"
import { ISOLATIONS, type WorkerConfig } from "./options.ts"
import type { Execute } from "./pool.ts"
import { exitOf } from "./protocol.ts"

/** Runs handlers on the caller's own fiber, with its clock and loggers. */
export const inProcess = (
  module: Module<Tasks>,
  { isolation, taskNames }: WorkerConfig
): Effect.Effect<Execute, never, Scope.Scope> =>
  Effect.gen(function* () {
    // Values are copied as for a real worker, so that a test notices what one would refuse, change or detach.
    const { copy } = ISOLATIONS[isolation]
    const handlers = new Handlers(module, taskNames)
    const services = yield* Effect.orDie(Layer.build(module.layer ?? Layer.empty))
    return (task, request, transfer) =>
      Effect.suspend(() => handlers.start(copy(request, transfer))).pipe(
        Effect.provideContext(services),
        Effect.exit,
        Effect.flatMap((exit) =>
          Effect.callback<unknown, unknown>((resume) =>
            handlers.answer(request[0], exit, (reply, moved) => resume(exitOf(task, copy(reply, moved))))
          )
        )
      )
  })
