// Random programs over every kind of policy and work. Each gives a trace of all that a user could see of it.
import { Cause, Clock, Duration, Effect, Exit, type Fiber, Logger, Random, Scheduler, Scope, Stream } from "effect"
import { CurrentLogAnnotations } from "effect/References"
import type * as Library from "../../src/index.ts"
import { VirtualTime } from "../../src/testing/internal/simulation/VirtualTime.ts"

type Work = Effect.Effect<unknown, unknown, Scope.Scope>

export interface Disturbance {
  /** The call that the trace's line of this number is about is interrupted right there. */
  readonly interruptAtLine?: number
  /** Fibers yield after this many steps, and each caller is interrupted after `interruptAtTask` yields. */
  readonly stepsBetweenYields?: number
  readonly interruptAtTask?: number
  /** Callers have tenants, and between calls the policies begin and cease to only observe. */
  readonly isChanging?: boolean
}

const VERDICTS: Record<string, Library.Policy.Verdict> = {
  bad: "failure",
  busy: { health: "overload", retryAfter: 12 },
  ignored: "ignore",
  unapplied: { health: "failure", notApplied: true }
}

const classify = (exit: Exit.Exit<unknown, unknown>) => {
  const answer = Exit.isSuccess(exit) ? exit.value : exit.cause.reasons.find(Cause.isFailReason)?.error
  if (answer === "bug") throw new Error("classify")
  return VERDICTS[String(answer)]
}

const nameOf = (error: unknown): string => {
  const { _tag = String(error), phase, policy } = error as Record<string, string>
  return [_tag, policy, phase].filter(Boolean).join(":")
}

const show = (exit: Exit.Exit<unknown, unknown>): string => {
  if (Exit.isSuccess(exit)) return `= ${String(exit.value)}`
  const reasons = exit.cause.reasons.map((it) =>
    it._tag === "Fail" ? nameOf(it.error) : it._tag === "Die" ? `died ${nameOf(it.defect)}` : "interrupted"
  )
  return `! ${[...new Set(reasons)].sort().join(", ")}`
}

/** Choices that depend on nothing but `path`, so that a difference in one call does not spread to the others. */
const choices = (...path: ReadonlyArray<number>) => {
  let state = path.reduce((hash, part) => Math.imul(hash ^ (part + 1), 0x9e3779b1) ^ (hash >>> 15), 17)
  const upTo = (most: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0
    return (Math.imul(state ^ (state >>> 16), 0x45d9f3b) >>> 8) % (most + 1)
  }
  const pick = <const A>(...among: ReadonlyArray<A>) => among[upTo(among.length - 1)]!
  return { upTo, pick, maybe: <const A>(value: A) => pick(value, undefined) }
}

const optionsOf = (...path: ReadonlyArray<number>): Library.Policy.Options => {
  const { maybe, pick, upTo } = choices(...path)
  return {
    deadline: pick(undefined, undefined, 40 + upTo(150)),
    retry: pick({ backoff: { base: upTo(20) } }, { backoff: { base: 3 }, budget: { minPerSecond: 0.2 } }, undefined),
    hedge: pick(undefined, undefined, { after: upTo(15), maxHedges: 1 + upTo(1) }),
    circuitBreaker: maybe({ window: { calls: 4 }, openFor: 30, trialCalls: 1 + upTo(1) }),
    rateLimit: pick(undefined, undefined, { limit: 4, per: 50, maxWait: pick(0, upTo(80)) }),
    bulkhead: maybe({ maxConcurrent: 1 + upTo(3), maxQueue: upTo(3), maxWait: upTo(40) }),
    timeout: maybe(10 + upTo(30))
  }
}

export const runProgram = async (library: typeof Library, seed: number, disturbance: Disturbance = {}) => {
  const { Balancer, Deadline, KeyedPolicy, Policy, Priority, Tenant } = library
  const time = new VirtualTime()
  const trace: Array<string> = []
  const callers: Array<Fiber.Fiber<unknown, unknown>> = []
  const handles: Array<Library.Policy.Any> = []
  const held = { resources: 0 }
  const note = (call: number, line: string) => {
    if (trace.push(`${time.now.toFixed(2)} #${call} ${line}`) === disturbance.interruptAtLine)
      callers[call]?.interruptUnsafe()
  }
  const say = (call: number, line: string) => Effect.sync(() => note(call, line))
  const later = (millis: number, effect: Work) => (millis === 0 ? effect : Effect.delay(effect, millis))

  const build = Effect.fnUntraced(function* (index: number) {
    const name = `p${index}`
    const options = optionsOf(seed, index)
    const kind = choices(seed, index, 1).pick("single", "single", "keyed", "balanced")
    const policy =
      kind === "single"
        ? yield* Policy.make(name, options)
        : kind === "keyed"
          ? yield* KeyedPolicy.make(name, options, { capacity: 2 })
          : yield* Balancer.make(name, options, { endpoints: ["a", "b"] })
    handles.push(policy)
    return <Result>(method: string, key: string, work: (place: string) => unknown, call: object): Result => {
      const use = Reflect.get(policy, method)
      if (kind === "single") return use(work("only"), call)
      if (kind === "keyed") return use(key, work(key), call)
      if (method !== "tryPromise") return use(work, call)
      return use(
        (place: string, signal: AbortSignal) => (work(place) as (signal: AbortSignal) => unknown)(signal),
        call
      )
    }
  })

  /** What the dependency does, which differs from one run to the next. */
  const dependency = (call: number) => {
    let runs = 0
    return (place: string): Work =>
      Effect.gen(function* () {
        const run = ++runs
        const { pick, upTo } = choices(seed, call, run, 2)
        const left = Duration.toMillis(yield* Deadline.remaining).toFixed(1)
        note(call, `run ${run} is attempt ${yield* Policy.attempt} at ${place}, with ${left} left`)
        if (upTo(1) === 0) {
          const letGo = Effect.suspend(() => (held.resources--, upTo(12) === 0 ? Effect.die("finalizer") : Effect.void))
          const slowly = later(pick(0, 0, 0, upTo(20), 1500), letGo)
          const acquire = Effect.sync(() => held.resources++)
          yield* Effect.acquireRelease(acquire, (_, exit) =>
            Effect.andThen(say(call, `release ${run} ${show(exit)}`), Effect.orDie(slowly))
          )
        }
        if (upTo(5) === 0) yield* Effect.annotateLogsScoped({ run })
        const answer = pick("ok", "ok", "ok", "bad", "busy", "unapplied", "ignored", "down", "bug")
        const ending = pick<Work>(
          Effect.succeed(answer),
          Effect.succeed(answer),
          Effect.fail(answer),
          Effect.fail(answer),
          Effect.die("defect")
        )
        const slow = later(1 + upTo(45), ending)
        const ends = pick(ending, slow, slow, slow, Effect.uninterruptible(later(pick(30, 60, 1200), ending)))
        return yield* Effect.onExit(ends, (exit) => say(call, `run ${run} ends ${show(exit)}`))
      })
  }

  const main = Effect.gen(function* () {
    const policies = yield* Effect.forEach([0, 1, 2], build)
    const runPromise = Effect.runPromiseWith(yield* Effect.context<never>())

    const guard = (call: number, depth: number, inner: (place: string) => Work): Work => {
      const { maybe, pick, upTo } = choices(seed, call, depth, 3)
      const use = policies[depth]!
      const key = pick("x", "y", "z")
      const options = {
        idempotent: pick(true, true, false),
        wait: upTo(3) === 0,
        classify: pick(classify, classify, undefined)
      }
      const pause = upTo(25)
      const rest = pick<Work>(Effect.succeed("more"), Effect.succeed("bad"), Effect.fail("broken"))
      const stream = (place: string) =>
        Stream.concat(Stream.unwrap(Effect.map(inner(place), Stream.succeed)), Stream.fromEffect(later(pause, rest)))
      const promise = (place: string) => (signal: AbortSignal) =>
        runPromise(Effect.scoped(inner(place)), pause > 8 ? { signal } : {})
      const body = pick("effect", "effect", "effect", "promise", "stream")
      const guarded: Work =
        body === "effect"
          ? use("protect", key, inner, options)
          : body === "promise"
            ? use("tryPromise", key, promise, options)
            : Stream.runForEach(
                Stream.take(
                  use<Stream.Stream<unknown, unknown>>("protectStream", key, stream, {
                    ...options,
                    totalTimeout: maybe(20 + upTo(60))
                  }),
                  1 + upTo(2)
                ),
                (element) => later(upTo(1) * 7, say(call, `element ${String(element)}`))
              )
      const limited = pick(guarded, guarded, guarded, Deadline.within(guarded, 5 + upTo(80)))
      return pick(limited, limited, limited, limited, Effect.uninterruptible(limited))
    }

    for (let call = 0; call < 7; call++) {
      const { pick, upTo } = choices(seed, call, 4)
      const leaf = dependency(call)
      const nested = pick([0], [0], [1], [0, 1], [0, 1], [0, 1, 2]) as ReadonlyArray<number>
      const work = nested.reduceRight((inner, depth) => () => guard(call, depth, inner), leaf)("")
      const reported = Effect.onExit(work, (exit) =>
        Effect.withFiber((fiber) => say(call, `${show(exit)} ${JSON.stringify(fiber.getRef(CurrentLogAnnotations))}`))
      )
      const caller = Priority.with(Effect.scoped(reported), pick("low", "normal", "normal", "critical"))
      const owned = disturbance.isChanging ? Tenant.with(caller, pick("ann", "ann", "bob")) : caller
      if (disturbance.isChanging) yield* pick(...handles).reconfigure({ observeOnly: pick(true, true, false) })
      const paced = Effect.provideService(owned, Scheduler.MaxOpsBeforeYield, disturbance.stepsBetweenYields ?? 2048)
      const fiber = (callers[call] = yield* Effect.forkDetach(paced))
      if (disturbance.interruptAtTask !== undefined) {
        yield* Effect.replicateEffect(Effect.yieldNow, disturbance.interruptAtTask)
        fiber.interruptUnsafe()
      }
      // Off the whole milliseconds, so that little depends on the order of two things that are due at once.
      yield* Effect.sleep(upTo(12) + 0.13)
    }
    yield* Effect.sleep(60_000)
    // No snapshot shows a place in a line that was never given up, but it would hold these up for ever.
    for (const [index, use] of disturbance.isChanging ? policies.entries() : []) {
      yield* handles[index]!.reconfigure({ observeOnly: false })
      for (const priority of ["low", "normal", "critical"] as const) {
        const last = use<Effect.Effect<void>>("protect", "x", () => Effect.void, { wait: true })
        callers.push(yield* Effect.forkDetach(Priority.with(last, priority)))
      }
      yield* Effect.sleep(5000)
    }
    return yield* Effect.forEach(handles, ({ snapshot }) => snapshot)
  })

  const logger = Logger.make(({ message }) => note(-1, `log ${String(message).slice(0, 70)}`))
  const fiber = Effect.runFork(
    Effect.scoped(main).pipe(
      Effect.provide(Logger.layer([logger])),
      Effect.provideService(Random.Random, { nextDoubleUnsafe: () => 0.37, nextIntUnsafe: () => 7 }),
      Effect.provideService(Clock.Clock, time)
    ),
    { scheduler: time }
  )
  // The promises that are ready settle before anything else happens.
  do for (let turn = 0; turn < 8; turn++) await Promise.resolve()
  while (fiber.pollUnsafe() === undefined && time.step())
  const policies = await Effect.runPromise(fiber.pollUnsafe()!)
  const stuck = callers.filter((caller) => caller.pollUnsafe() === undefined).length
  return { trace, policies, stuck, unreleased: held.resources }
}
