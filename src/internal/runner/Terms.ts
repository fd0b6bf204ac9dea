import type * as Fiber from "effect/Fiber"
import { format } from "effect/Formatter"
import type * as Scope from "effect/Scope"
import type * as Tracer from "effect/Tracer"
import type { Decision } from "../../Event.ts"
import type { Classify } from "../../Options.ts"
import type { CallOptions } from "../../Policy.ts"
import type { Route } from "./Gate.ts"
import type { CallConfig } from "../model/CallConfig.ts"
import { CurrentRank } from "../model/priority.ts"
import { fieldOf } from "../model/verdict/causes.ts"
import type { Rules, Usual } from "../model/verdict/judge.ts"
import type { WallClock } from "../model/verdict/Judgement.ts"
import { CurrentTold, type Told } from "../model/verdict/Told.ts"
import { abandonTime } from "../time/abandon.ts"
import { millisOrThrow } from "../model/duration.ts"
import { type Enclosing, enclosingOf, isAdmitted } from "../time/Enclosing.ts"
import { PlatformRequest } from "../time/PlatformRequest.ts"
import { OptionalScope } from "../model/scopedContext.ts"
import { IS_PER_REQUEST } from "../time/sources.ts"
import type { LostTime } from "../time/Stalls.ts"
import { actualCostOf, checkedCost } from "./cost.ts"
import type { Host } from "./Host.ts"
import { InTransaction } from "./InTransaction.ts"

/** Milliseconds for a promise that heeds its signal to settle. One that has not settled is not retried. */
const SIGNAL_GRACE = 25

/** A call's options, and what the package's own adapters can add to them. */
export interface RunOptions<A = unknown, E = unknown> extends CallOptions<A, E> {
  readonly usual?: Usual | undefined
  /** The work uses something up, such as a one-shot body, and cannot be repeated even if it had no effect. */
  readonly runsOnce?: boolean | undefined
  /** The work is this process's own, so the time for which the process is stalled does count, and no provider speaks for it. */
  readonly isLocal?: boolean | undefined
  /** For local work: the time that it spends waiting for its own caller, which does not count. */
  readonly lostTime?: LostTime | undefined
}

type AnyOptions = Omit<RunOptions, "classify" | "actualCost"> &
  Pick<RunOptions<never, never>, "classify" | "actualCost">

/** What a call may be told by the code that makes it, beside the user's options. */
export interface Extras {
  /** The work opens a stream. If it succeeds, the call goes on until the attempt is closed. */
  readonly opensStream?: boolean
  /** With a route, the work is a function that gives each attempt its effect, once the gates have chosen for it. */
  readonly route?: Route | undefined
  /** Replaces the policy's deadline, in milliseconds. */
  readonly deadline?: number | undefined
  /** Called once, when a call that has begun has returned and none of its work is running. */
  readonly whenOver?: (() => void) | undefined
}

/** What all the attempts of one call share: its settings, its caller, and how much of it is still going on. */
export class Terms implements Rules {
  readonly host: Host
  /** The settings as the call began. It keeps them to its end. */
  readonly config: CallConfig
  readonly caller: Fiber.Fiber<unknown, unknown>
  readonly callersScope: Scope.Scope | undefined
  readonly enclosing: Enclosing
  readonly span: Tracer.AnySpan | undefined
  readonly rank: number
  readonly cost: number
  readonly classify: Classify<never, never> | undefined
  readonly timeout: number
  readonly isIdempotent: boolean
  /** Whether a retry may follow. If the call is not idempotent, that takes a verdict of `notApplied`. */
  readonly retries: boolean
  readonly hedges: boolean
  /** Set if the call could be repeated, and is made inside an SQL transaction. */
  readonly transaction: InTransaction | undefined
  /** Whether each attempt gets a fiber of its own. Only a time limit or a hedge needs that. */
  readonly forks: boolean
  readonly extras: Extras | undefined
  /** Set if the work is a promise. It needs no fiber, but is followed from outside as a forked attempt is. */
  readonly promised: { readonly takesSignal: boolean } | undefined
  hasBegun = false
  attempts = 0
  /** A waiting call's retry found the budget empty, and must pay before it starts. */
  owesBudget = false
  /** Set by `begin`. */
  deadlineAt = Infinity
  request: PlatformRequest | undefined = undefined
  /** No attempt may start before this, because an earlier one was told to wait. */
  notBefore = -Infinity
  private readonly options: AnyOptions | undefined
  /** How much of the call is going on: one for the caller, and one for each attempt that has not finished. */
  private parties = 0
  private lingering = 0

  constructor(
    host: Host,
    caller: Fiber.Fiber<unknown, unknown>,
    options: AnyOptions | undefined,
    extras: Extras | undefined,
    promised: Terms["promised"]
  ) {
    const config = extras?.deadline === undefined ? host.config : { ...host.config, deadline: extras.deadline }
    const idempotent = options?.idempotent === true && options.runsOnce !== true
    this.host = host
    this.config = config
    this.caller = caller
    this.enclosing = enclosingOf(caller)
    this.span = caller.cache.span
    this.rank = caller.getRef(CurrentRank)
    this.cost = options?.cost === undefined ? 0 : checkedCost(host, options.cost)
    this.classify = options?.classify ?? config.classify
    this.timeout = options?.timeout === undefined ? config.timeout.duration : ownTimeout(host, options.timeout)
    this.options = options
    this.isIdempotent = idempotent
    const mayBeUnapplied = (this.classify ?? this.usual) !== undefined && options?.runsOnce !== true
    this.retries = config.retry !== undefined && (idempotent || mayBeUnapplied)
    const mayHedge = idempotent && config.hedge !== undefined && options.hedge !== false
    this.transaction = (this.retries || mayHedge) && !promised ? InTransaction.of(caller) : undefined
    // A hedge can start before anyone knows whether the call runs a statement.
    this.hedges = mayHedge && this.transaction === undefined
    this.forks = promised !== undefined || this.hedges || this.timeout !== Infinity || config.deadline !== Infinity
    this.callersScope = (this.forks || this.retries) && !promised ? caller.getRef(OptionalScope) : undefined
    this.extras = extras
    this.promised = promised
  }

  /** Inside work that has passed the gates for it, a call must not queue behind others that wait for that work's slot. */
  get waits(): boolean {
    return this.options?.wait === true && !isAdmitted(this.enclosing, this.host)
  }

  get usual(): Usual | undefined {
    return this.options?.usual
  }

  get expected(): ReadonlyArray<string> | undefined {
    const own = this.options?.expected
    if (own === undefined) return this.config.expected
    const where = `The expected errors of a call to ${JSON.stringify(this.host.name)}`
    if (!Array.isArray(own)) throw new TypeError(`${where}: expected a list of tags, got ${format(own)}`)
    return [...own, ...(this.config.expected ?? [])]
  }

  get told(): Told | undefined {
    return this.caller.getRef(CurrentTold)
  }

  get clock(): WallClock {
    return this.host.timer.clock
  }

  /** Counts the time that is not the work's fault: this process's stalls or, for local work, a slow caller. */
  get stalls(): LostTime | undefined {
    return this.options?.isLocal ? this.options.lostTime : this.host.timer.stalls
  }

  /** Whether an attempt was told to stop and is still running. */
  get hasLingering(): boolean {
    return this.lingering > 0
  }

  get isLocal(): boolean {
    return this.options?.isLocal === true
  }

  get hasActualCost(): boolean {
    return this.options?.actualCost !== undefined
  }

  /** What a value, or an element of a stream, says that its attempt really cost. */
  actualCostOf(value: unknown): number | undefined {
    const actualCost = this.options?.actualCost
    return actualCost && actualCostOf(value, actualCost, this)
  }

  /** The call is under way. Its caller must `leave` in the end. */
  begin(now: number): void {
    this.deadlineAt = now + this.config.deadline
    this.hasBegun = true
    this.parties = 1
    if (!IS_PER_REQUEST) return
    this.request = new PlatformRequest(this.host.timer)
    this.request.onGone(() => {
      this.addLingering(-this.lingering)
      this.parties = -Infinity
      this.extras?.whenOver?.()
    })
  }

  join(): void {
    this.parties++
  }

  leave(): void {
    if (--this.parties !== 0) return
    this.request?.close()
    this.extras?.whenOver?.()
  }

  addLingering(count: number): void {
    this.lingering += count
    this.host.reporter.addLingering(count)
  }

  /** When the caller, beginning now to wait for some clean-up, stops waiting. */
  abandonAt(now: number): number {
    return this.forks ? abandonTime(now, this.abandonAfter, this.deadlineAt) : Infinity
  }

  /** Many promises ignore their signal. By default, such a one must not make its caller's timeout a second late. */
  private get abandonAfter(): number {
    const { config, promised } = this
    const isWritten = fieldOf(config.options.timeout, "abandonAfter") !== undefined
    if (promised === undefined || isWritten) return config.timeout.abandonAfter
    return promised.takesSignal ? SIGNAL_GRACE : 0
  }

  report(decision: Decision): void {
    this.host.reporter.report(decision, this.span)
  }
}

const ownTimeout = ({ config, name }: Host, timeout: NonNullable<CallOptions["timeout"]>): number => {
  const where = `The timeout of a call to ${JSON.stringify(name)}`
  if (config.options.timeout === undefined) throw new TypeError(`${where}: the policy has no timeout to override`)
  return millisOrThrow(timeout, where)
}
