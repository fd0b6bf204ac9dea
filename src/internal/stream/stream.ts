import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Timeout, Unavailable } from "../../Errors.ts"
import type { Classify } from "../../Options.ts"
import type { StreamOptions } from "../../Policy.ts"
import type { Route } from "../runner/Gate.ts"
import type { Attempt } from "../runner/Attempt.ts"
import { Call } from "../runner/Call.ts"
import { type Chunks, failsUnder, type Opened, readToStart, verdictOn } from "./elements.ts"
import type { Host } from "../runner/Host.ts"
import { limitsOf, Reads } from "./Reads.ts"
import type { RunOptions } from "../runner/Terms.ts"

/** A stream's options, and what the package's own adapters can add to them. */
export interface StreamRunOptions<A = unknown, E = unknown> extends RunOptions<A, E>, StreamOptions<A> {
  /** The call's `classify` is not for elements. */
  readonly classifiesErrorsOnly?: boolean | undefined
}

/** With the attempt that opened it, which need not be the latest. */
type OpenedBy<A, E> = Opened<A, E> & { readonly attempt: Attempt<OpenedBy<A, E>, E> }

/** The policy for one run of a stream. `whenOver` is called when nothing of that run is left, perhaps more than once. */
interface Hosting {
  readonly host: Host
  readonly whenOver?: () => void
  readonly route?: Route
}

/**
 * Opening the stream and reading it as far as its start is an ordinary call. The attempt that succeeds then stays open, with
 * its permits, until the stream ends. `acquire` must not be interruptible once it has taken something.
 */
export const protectStream = <A, E, R, Refused>(
  acquire: Effect.Effect<Hosting, Refused>,
  stream: Stream.Stream<A, E, R>,
  options: StreamRunOptions<A, E> | undefined
): Stream.Stream<A, E | Refused | Unavailable, R> =>
  Stream.fromChannel(
    Channel.fromTransformBracket((_upstream, _outerScope, scope) =>
      Effect.uninterruptibleMask((restore) =>
        Effect.flatMap(acquire, (hosting) =>
          Effect.withFiber((fiber) => {
            const run = new StreamRun(hosting, stream, options)
            const closing = Scope.addFinalizerExit(scope, (exit) => run.close(exit))
            return Effect.andThen(closing, restore(Effect.suspend(() => run.open(fiber))))
          })
        )
      )
    )
  ) as Stream.Stream<A, E | Refused | Unavailable, R>

class StreamRun<A, E> {
  private readonly hosting: Hosting
  private readonly stream: Stream.Stream<A, E, unknown>
  private readonly options: StreamRunOptions<A, E> | undefined
  /** Set as it starts. From then on the call, and not `close`, tells the host when it is over. */
  private call: Call<OpenedBy<A, E>, E> | undefined = undefined
  /** The latest. Streams are not hedged, so it is the only one that can be open. */
  private attempt: Attempt<OpenedBy<A, E>, E> | undefined = undefined
  private closedWith: Exit.Exit<unknown, unknown> | undefined = undefined

  constructor(hosting: Hosting, stream: Stream.Stream<A, E, unknown>, options: StreamRunOptions<A, E> | undefined) {
    this.hosting = hosting
    this.stream = stream
    this.options = options
  }

  open(caller: Fiber.Fiber<unknown, unknown>): Effect.Effect<Chunks<A, E | Timeout>, E | Unavailable> {
    const { host, route, whenOver } = this.hosting
    const options = this.options ?? {}
    const limits = limitsOf(host, options)
    const ofErrors = options.classify ?? host.config.classify
    // The policy's own `classify` is written for whole values.
    const ofElements = options.classifiesErrorsOnly ? undefined : options.classify
    const classify: Classify<unknown, E> | undefined =
      ofErrors &&
      ((exit) =>
        Exit.isSuccess(exit)
          ? ofElements && verdictOn(exit.value as A, ofElements)
          : ofErrors(exit as Exit.Exit<never, E>))
    const rules = { startedWhen: options.startedWhen, fails: ofElements && failsUnder(ofElements) }
    const work = (attempt: Attempt<OpenedBy<A, E>, E>): Effect.Effect<OpenedBy<A, E>, E> => {
      this.attempt = attempt
      // Pulls run in the consumer's context, which has what the stream requires.
      const channel = Stream.toChannel(this.stream as Stream.Stream<A, E>)
      const source = Effect.suspend(() => Channel.toPullScoped(channel, attempt.sourceScope!))
      return Effect.flatMap(source, (rest) =>
        Effect.map(readToStart(rest, rules), (opened) => ({ ...opened, attempt }))
      )
    }
    const deadline = limits.total < host.config.deadline ? limits.total : undefined
    const callOptions = { ...options, classify, hedge: false } as RunOptions<unknown, E>
    const call = new Call(host, caller, work, callOptions, { opensStream: true, deadline, route, whenOver })
    // The scope may close from outside at any step of the opening.
    const run = Effect.suspend(() => (this.closedWith === undefined ? (this.call = call).run() : Effect.undefined))
    const opening = Effect.onExitPrimitive(run, () => {
      if (!call.terms.hasBegun) whenOver?.()
      return this.closedWith && this.close(this.closedWith)
    })
    return Effect.map(opening, (opened) =>
      opened === undefined ? Cause.done() : new Reads(call.terms, opened.attempt, limits, rules.fails).after(opened)
    )
  }

  /** `exit` is how the stream's scope closed. */
  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    const { attempt, call } = this
    if (call === undefined) this.hosting.whenOver?.()
    this.closedWith = exit
    if (attempt?.stage !== "opened") return Effect.void
    call!.count(call!.outcomeOf(attempt, exit))
    return attempt.closeStream(exit)
  }
}
