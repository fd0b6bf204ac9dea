// Traffic and a dependency on the test clock. It shares no code with the simulator, so that each can check the other.
import { Clock, Effect, Exit, Fiber } from "effect"
import { advance, seeded, start } from "./support.ts"

/** What the dependency does with a request that comes at `now`. It does not react to load. */
export type Behaviour = (now: number, luck: () => number) => { readonly millis: number; readonly fails?: boolean }

export interface World {
  readonly answer: Behaviour
  /** Calls that come together, once each `every` milliseconds, besides 50 a second at random. */
  readonly burst?: { readonly calls: number; readonly every: number }
}

export const DURATION = 40_000

const inTrouble = (now: number) => now >= 10_000 && now < 25_000
const usual = (luck: () => number) => 20 + 60 * luck() * luck()

export const WORLDS = {
  "partial failures": { answer: (now, luck) => ({ millis: usual(luck), fails: inTrouble(now) && luck() < 0.4 }) },
  "a slow tail": { answer: (_, luck) => ({ millis: luck() < 0.2 ? 2000 : usual(luck) }) },
  "a slow-down": { answer: (now, luck) => ({ millis: usual(luck) * (inTrouble(now) ? 12 : 1) }) },
  "a crash": { answer: (now, luck) => (inTrouble(now) ? { millis: 1, fails: true } : { millis: usual(luck) }) },
  "a hang": { answer: (now, luck) => ({ millis: usual(luck) + (inTrouble(now) ? 25_000 - now : 0) }) },
  "short outages": {
    answer: (now, luck) => (now % 6100 < 1400 ? { millis: 1, fails: true } : { millis: usual(luck) })
  },
  bursts: { answer: (_, luck) => ({ millis: usual(luck) }), burst: { calls: 150, every: 4000 } }
} satisfies Record<string, World>

type Work = Effect.Effect<number, string>

/** Gives how each call ended, and when. */
export const live = ({ answer, burst }: World, protect: (work: Work) => Effect.Effect<number, unknown>, seed = 1) =>
  Effect.gen(function* () {
    const began = yield* Clock.currentTimeMillis
    const [gaps, luck, laterLuck] = [seeded(seed), seeded(seed + 1000), seeded(seed + 2000)]
    const times: Array<number> = []
    for (let at = 0; at < DURATION; at += -20 * Math.log(1 - gaps())) times.push(Math.floor(at))
    for (let at = burst?.every ?? DURATION; at < DURATION; at += burst!.every) {
      times.push(...Array<number>(burst!.calls).fill(at))
    }
    const call = (at: number, index: number) => {
      // A call's first attempt has the same luck under every policy.
      const draws = [luck(), luck(), luck(), luck()]
      let attempts = 0
      const work: Work = Effect.flatMap(Clock.currentTimeMillis, (now) => {
        const { fails, millis } = answer(now - began, attempts++ === 0 ? () => draws.pop()! : laterLuck)
        return Effect.delay(fails ? Effect.fail("broken") : Effect.succeed(index), Math.round(millis))
      })
      return Effect.delay(Effect.all([Effect.exit(protect(work)), Clock.currentTimeMillis]), at).pipe(
        Effect.map(([exit, ended]) => ({ exit, took: ended - began - at, attempts }))
      )
    }
    const fiber = yield* start(Effect.forEach(times, call, { concurrency: "unbounded" }))
    yield* advance(2 * DURATION)
    const calls = yield* Fiber.join(fiber)
    return { calls, successPercent: (100 * calls.filter(({ exit }) => Exit.isSuccess(exit)).length) / calls.length }
  })
