import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Timeout, Unavailable } from "../../Errors.ts"
import type { Classify } from "../../Options.ts"
import type { StreamOptions } from "../../Policy.ts"
import { run } from "../runner/Call.ts"
import type { AnyOptions, RunOptions } from "../runner/RunOptions.ts"
import type { Host, Target } from "../runner/Target.ts"
import { type Chunks, failingIfUnstarted, failsUnder, type Opened, readToStart, verdictOn } from "./elements.ts"
import { OpenEnded } from "./OpenEnded.ts"
import type { Limits } from "./Patience.ts"
import { limitsOf, Reads } from "./Reads.ts"
import type { StreamAttempt } from "./StreamAttempt.ts"

/** A stream's options, and what the package's own adapters can add to them. */
export type StreamRunOptions<A = unknown, E = unknown> = RunOptions<A, E> & StreamOptions<A>

/** With the attempt that opened it, which need not be the latest. */
type OpenedBy<A, E> = Opened<A, E> & { readonly attempt: StreamAttempt }

/**
 * Opening the stream and reading it as far as its start is an ordinary call. The attempt that succeeds then stays open, with
 * its permit, until the stream ends. `work` is a stream, or whatever the target makes one of.
 */
export const protectStream = <A, E, R>(
  target: Target,
  work: unknown,
  options: StreamRunOptions<A, E> | undefined
): Stream.Stream<A, E | Unavailable, R> =>
  Stream.fromChannel(
    Channel.fromTransformBracket((_upstream, _outerScope, scope) =>
      Effect.suspend(() => {
        const body = new StreamBody<A, E>(options ?? {})
        return Effect.andThen(
          Scope.addFinalizerExit(scope, (exit) => body.close(exit)),
          body.open(target, work)
        )
      })
    )
  )

/** One run of a stream. */
class StreamBody<A, E> extends OpenEnded {
  private readonly options: StreamRunOptions<A, E>
  /** The policy's own `classify` is written for whole values, so only the call's judges elements. */
  private readonly ofElements: Classify<A, E> | undefined
  private readonly fails: ((element: A) => boolean) | undefined
  private limits: Limits | undefined = undefined
  private closedWith: Exit.Exit<unknown, unknown> | undefined = undefined

  constructor(options: StreamRunOptions<A, E>) {
    super()
    this.options = options
    this.ofElements = options.classify
    this.fails = this.ofElements && failsUnder(this.ofElements)
  }

  /** The scope may close from outside at any step of the opening. */
  open(target: Target, work: unknown): Effect.Effect<Chunks<A, E | Timeout>, E | Unavailable> {
    const call = Effect.suspend(() =>
      this.closedWith === undefined ? run<OpenedBy<A, E>, E>(target, this, work, this.options) : Effect.undefined
    )
    const opening = Effect.onExitPrimitive(call, () => this.closedWith && this.close(this.closedWith))
    return Effect.map(opening, (opened) =>
      opened === undefined ? Cause.done() : new Reads<A, E>(opened.attempt, this.limits!, this.fails).after(opened)
    )
  }

  /** `exit` is how the stream's scope closed. */
  override close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    this.closedWith = exit
    return super.close(exit) ?? Effect.void
  }

  optionsFor(host: Host): AnyOptions {
    const { ofElements, options } = this
    const { config } = host.plan
    const ofErrors = options.classify ?? config.classify
    const classify: Classify<A, E> | undefined =
      ofErrors && ((exit) => (Exit.isSuccess(exit) ? ofElements && verdictOn(exit.value, ofElements) : ofErrors(exit)))
    const usual = options.startedWhen === undefined ? options.usual : failingIfUnstarted(options.usual)
    const said = { ...options, classify, usual, hedge: false, ownDeadline: Infinity }
    const inForce = config.optionsFor?.(said) ?? said
    inForce.ownDeadline = Math.min((this.limits = limitsOf(host, inForce)).total, config.deadline)
    return inForce
  }

  override start(started: object, stream: Stream.Stream<A, E>, prelude: Effect.Effect<void> | undefined): void {
    const attempt = started as StreamAttempt
    const rules = { startedWhen: this.options.startedWhen, fails: this.fails }
    // Pulls run in the consumer's context, which has what the stream requires.
    const source = Effect.suspend(() => Channel.toPullScoped(Stream.toChannel(stream), attempt.sourceScope))
    const opening = Effect.flatMap(source, (rest) =>
      Effect.map(readToStart(rest, rules), (opened) => ({ ...opened, attempt }))
    )
    super.start(attempt, opening, prelude)
  }
}
