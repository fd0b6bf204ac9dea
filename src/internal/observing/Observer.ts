import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import * as Random from "effect/Random"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import type { Mutable } from "effect/Types"
import type { CallConfig } from "../model/CallConfig.ts"
import { timeout } from "../model/errors.ts"
import { CurrentGivingUpListener } from "../model/givingUp.ts"
import type { Identity } from "../model/refusals.ts"
import { CurrentTold } from "../model/verdict/Told.ts"
import type { Attempt } from "../runner/Attempt.ts"
import type { Applicant, Blocked, Gate, Route, Score } from "../runner/Gate.ts"
import type { Plan, RepeatBudget } from "../runner/Plan.ts"
import type { Host } from "../runner/Target.ts"
import { Reporter } from "../telemetry/Reporter.ts"
import { CurrentEnclosing, Enclosing, timeLeft } from "../time/Enclosing.ts"
import { limited } from "../time/limited.ts"
import { LineGate } from "../waiting/LineGate.ts"
import { liftedPlan } from "./lifting.ts"
import { type RealCall, realCallOf, type Sample } from "./RealCall.ts"
import { Shadow, type Trail } from "./Shadow.ts"

/** What a real call cannot do without, even while its policy only observes. */
export interface Essentials {
  /** Real calls pass it: an order that forces a circuit open, or the wait for a worker. */
  readonly gate: Gate | undefined
  /** Shadows pass it. Default: the gates of the policy's sections. */
  readonly shadowGate?: Gate | undefined
  /** A balancer's, since a call has to go somewhere. */
  readonly steering?: Steering | undefined
}

export interface Steering {
  newTrail(): Trail
  /** Sends the real call to the endpoint that its shadow got, or to some other if it got none. Returns where. */
  send(real: Route, shadow: Trail, now: number): unknown
}

/** Enough for each of a call's retries to find another's attempt to replay, at a few endpoints. */
const MOST_SAMPLES = 32
/** Shadows that go on after their real call has ended. Callers who would have been held up are not, and keep coming. */
const MOST_TRAILING = 10_000

/** By policy, so that all the keys of a keyed one have that many between them. */
const trailingIn = new WeakMap<Identity, number>()

/** One real attempt's stay. */
interface Stay {
  readonly real: RealCall
  shadow: Shadow | undefined
  permit: unknown
}

/** The only gate of a policy that observes. It lets each call in at once, and sends a `Shadow` to the policy's gates. */
export class Observer implements Gate<Stay> {
  private readonly policy: Host
  private readonly context: Context.Context<never>
  private readonly essentials: Essentials
  private readonly recent: Array<Sample> = []
  private readonly jitter = evenSpread()
  private readonly line: LineGate
  private readonly shadowLine: LineGate
  private readonly shadowHost: Mutable<Host>
  private readonly trailing = new Set<Fiber.Fiber<unknown, unknown>>()
  private hasWarned = false

  /** `context` is the one in which the policy was built. */
  constructor(policy: Host, context: Context.Context<never>, essentials: Essentials) {
    const { identity, name, plan, reporter, timer } = policy
    // Nothing that the shadows do is logged or counted, but for their refusals and timeouts.
    const quiet = new Reporter(name, Context.add(context, References.MinimumLogLevel, "None"), timer)
    this.policy = policy
    this.context = context
    this.essentials = essentials
    this.line = new LineGate(policy, this)
    this.shadowHost = { identity, name, plan, reporter: quiet, sqlAilment: undefined, timer }
    this.shadowLine = new LineGate(this.shadowHost, essentials.shadowGate)
    quiet.listen((decision) => {
      if (decision._tag === "Refused" || decision._tag === "TimedOut") reporter.countWould(decision.error)
    })
  }

  /** The plan for real calls, given the one that they would follow if the policy acted. */
  planFor(meant: Plan): Plan {
    // A shadow replays the real attempt's judgement, and has nothing to clean up.
    const config: CallConfig = {
      ...meant.config,
      classify: undefined,
      timeout: { ...meant.config.timeout, abandonAfter: 0 }
    }
    this.shadowHost.plan = { ...meant, config, gate: this.essentials.shadowGate, waitingGate: this.shadowLine }
    return {
      ...liftedPlan(meant.config, this.warn),
      gate: this,
      waitingGate: this.line,
      budget: meant.budget && unfunded(meant.budget)
    }
  }

  /** Something has changed that may let calls with `wait: true` in. */
  wake(): void {
    this.line.wake()
    this.shadowLine.wake()
  }

  /** The policy acts from now on. Shadows whose calls are over must not take slots or starts from real ones. */
  dismissTrailing(): void {
    // The latest first, so that none is let in by the leaving of another.
    for (const fiber of [...this.trailing].reverse()) fiber.interruptUnsafe()
  }

  admit(applicant: Applicant, held: Stay | undefined, now: number): Stay | Blocked<Stay> {
    const stay = held ?? { real: realCallOf(applicant), shadow: undefined, permit: undefined }
    const answer = this.essentials.gate?.admit(applicant, stay.permit, now) as Blocked<unknown> | undefined
    stay.permit = answer?.isBlocked ? (answer.permit ?? stay.permit) : answer
    if (!answer?.isBlocked || answer.wait !== undefined) stay.shadow ??= this.cast(stay, applicant, !answer?.isBlocked)
    return answer?.isBlocked ? answer.holding(stay) : stay
  }

  start({ permit, real: { sample }, shadow }: Stay, applicant: Applicant, now: number): void {
    const { gate, steering } = this.essentials
    gate?.start?.(permit, applicant, now)
    sample.startedAt = now
    sample.endpoint = steering?.send(applicant.route!, shadow!.route!, now)
    if (this.recent.push(sample) > MOST_SAMPLES) this.recent.shift()
  }

  score({ real, shadow }: Stay, applicant: Applicant, { ending, stage }: Score, now: number): void {
    // The caller has left, and would have left the call in a queue or between retries too.
    if (ending === "cancelled") shadow!.fiber!.interruptUnsafe()
    if (stage !== "closed") real.sample.note("answered", applicant as Attempt<unknown, unknown>, now)
  }

  withdraw({ permit, shadow }: Stay, applicant: Applicant, error: unknown, now: number): void {
    if (permit !== undefined) this.essentials.gate!.withdraw?.(permit, applicant, error, now)
    shadow?.fiber!.interruptUnsafe()
  }

  release({ permit, real: { sample }, shadow }: Stay, applicant: Applicant): void {
    if (sample.startedAt !== undefined) {
      sample.note("ended", applicant as Attempt<unknown, unknown>, this.policy.timer.now())
    }
    if (permit !== undefined) this.essentials.gate!.release?.(permit, applicant)
    if (shadow !== undefined && shadow.fiber!.pollUnsafe() === undefined) this.letTrail(shadow.fiber!)
  }

  /** Starts a call's shadow. It has the caller's priority, tenant and deadline, and nothing that the caller could notice. */
  private cast({ real }: Stay, { callersContext, enclosing, isStream }: Applicant, isAbreast: boolean): Shadow {
    const { timer } = this.policy
    const trail = this.essentials.steering?.newTrail()
    const shadow = new Shadow(this.shadowHost, trail, real, this.recent)
    const alone = new Enclosing(undefined)
    const context = callersContext.pipe(
      Context.omit(Tracer.ParentSpan, Scope.Scope, CurrentGivingUpListener, CurrentTold),
      Context.add(CurrentEnclosing, alone),
      Context.add(Random.Random, this.jitter)
    )
    const own = isStream ? shadow.stream() : shadow.call()
    const duration = timeLeft(enclosing)
    const onExpiry = () => timeout("deadline", "deadline", duration)
    const call = Effect.withFiber((fiber) =>
      duration === Infinity
        ? own
        : limited(own, fiber, {
            kind: "deadline",
            timer,
            enclosing: alone,
            duration,
            abandonAfter: 0,
            onExpiry
          })
    )
    shadow.isAbreast = isAbreast
    shadow.fiber = Effect.runForkWith(context)(call)
    shadow.isAbreast = false
    shadow.fiber.addObserver((exit) => {
      if (Exit.isFailure(exit) && Cause.hasDies(exit.cause)) this.warn(Cause.squash(exit.cause))
    })
    return shadow
  }

  /** It ends with the policy at the latest, so that it cannot keep a process alive. */
  private letTrail(fiber: Fiber.Fiber<unknown, unknown>): void {
    const { identity, plan } = this.policy
    const count = trailingIn.get(identity) ?? 0
    if (count >= MOST_TRAILING || !plan.config.observeOnly) return fiber.interruptUnsafe()
    trailingIn.set(identity, count + 1)
    this.trailing.add(fiber)
    fiber.addObserver(() => {
      trailingIn.set(identity, trailingIn.get(identity)! - 1)
      this.trailing.delete(fiber)
    })
    Fiber.runIn(fiber, Context.getUnsafe(this.context, Scope.Scope))
  }

  private readonly warn = (defect: unknown): void => {
    if (this.hasWarned) return
    this.hasWarned = true
    const message = `Policy ${JSON.stringify(this.policy.name)} only observes. If it acted, a call would have died of this:`
    Effect.runForkWith(this.context)(Effect.logWarning(message, Cause.die(defect)))
  }
}

/** The shadows pay into the budget, so the real calls do not. */
const unfunded = (budget: RepeatBudget): RepeatBudget => ({
  deposit: constVoid,
  available: (now) => budget.available(now)
})

/** Jitter for the shadows, whose draws must not move a seeded `Random` of the caller's. Steps of the golden ratio never bunch. */
const evenSpread = (): Random.Random => {
  let latest = 0
  const nextDoubleUnsafe = (): number => (latest = (latest + 0.618_033_988_75) % 1)
  return { nextDoubleUnsafe, nextIntUnsafe: () => Math.floor(nextDoubleUnsafe() * Number.MAX_SAFE_INTEGER) }
}
