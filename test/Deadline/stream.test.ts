import { expect, it } from "@effect/vitest"
import { Duration, Effect, Exit, Stream } from "effect"
import { Deadline, Priority } from "../../src/index.ts"
import { after, outcome, timed } from "../support.ts"

const left = Effect.map(Deadline.remaining, Duration.toMillis)
const every = <A>(millis: number, effect: Effect.Effect<A>) => Stream.fromEffectRepeat(after(millis, effect))
const releasing = (release: (exit: Exit.Exit<unknown, unknown>) => Effect.Effect<unknown>) =>
  Stream.unwrap(Effect.as(Effect.addFinalizer(release), every(10, Effect.void)))

it.effect("covers the whole stream, and can be read inside it, in forked fibers too", () =>
  Effect.gen(function* () {
    for (const source of [every(300, left), Stream.buffer(every(300, left), { capacity: 4 })]) {
      const seen: Array<number> = []
      const read = Stream.runForEach(Deadline.withinStream(source, 1000), (each) => Effect.sync(() => seen.push(each)))
      expect(yield* timed(read)).toMatchObject({ result: "Timeout", took: 1000 })
      expect(seen).toEqual([700, 400, 100])
    }
  })
)

it.effect("leaves alone a stream that ends in time, its errors, and its consumer", () =>
  Effect.gen(function* () {
    const inTime = Stream.make(1, 2).pipe(Stream.concat(Stream.make(3)), Deadline.withinStream(1000))
    expect(yield* Stream.runCollect(inTime)).toEqual([1, 2, 3])
    expect(yield* Stream.runCollect(Stream.mapEffect(inTime, () => left))).toEqual([Infinity, Infinity, Infinity])
    expect(yield* outcome(Stream.runDrain(Deadline.withinStream(Stream.fail("boom"), 1000)))).toBe("boom")
    expect(yield* outcome(Stream.runDrain(Deadline.withinStream(Stream.die("started"), 0)))).toBe("Timeout")
  })
)

it.effect("pulls no further than the consumer asks", () =>
  Effect.gen(function* () {
    let pulls = 0
    const source = Deadline.withinStream(Stream.fromEffectRepeat(Effect.sync(() => ++pulls)), 1000)
    yield* timed(Stream.runForEach(Stream.take(source, 2), () => Effect.sleep(100)))
    expect(pulls).toBe(2)
  })
)

it.effect("closes the source on time while the consumer is busy", () =>
  Effect.gen(function* () {
    let isClosed = false
    const source = Deadline.withinStream(
      releasing(() => Effect.sync(() => (isClosed = true))),
      1000
    )
    const slowly = () =>
      after(
        991,
        Effect.sync(() => expect(isClosed).toBe(true))
      )
    expect(yield* timed(Stream.runForEach(source, slowly))).toMatchObject({ result: "Timeout", took: 1001 })
  })
)

it.effect("bounds the wait for a clean-up that hangs", () =>
  Effect.gen(function* () {
    const source = releasing(() => Effect.sleep(30_000))
    const bounded = Deadline.withinStream(source, 1000, { abandonAfter: 200 })
    expect(yield* timed(Stream.runDrain(bounded))).toMatchObject({ result: "Timeout", took: 1200 })
    expect(yield* timed(Stream.runCount(Stream.take(bounded, 1)))).toMatchObject({ result: 1, took: 210 })
    expect(yield* timed(Stream.runDrain(Deadline.withinStream(source, 1000)))).toMatchObject({ took: 2000 })
  })
)

it.effect("shows the source's finalizers how the consumer ended, and passes on their defects", () =>
  Effect.gen(function* () {
    const exits: Array<string> = []
    const noted = Deadline.withinStream(
      releasing((exit) => Effect.sync(() => exits.push(exit._tag))),
      1000
    )
    yield* timed(Stream.runDrain(Stream.take(noted, 1)))
    yield* timed(Stream.runForEach(noted, () => Effect.fail("consumer")))
    expect(exits).toEqual(["Success", "Failure"])
    const dying = Deadline.withinStream(
      releasing(() => Effect.die("bug")),
      1000
    )
    expect((yield* timed(Stream.runDrain(Stream.take(dying, 1)))).result).toBe("defect")
  })
)

it.effect("hides a deadline from a detached stream", () =>
  Effect.gen(function* () {
    const source = Stream.unwrap(
      Effect.map(left, (atOpening) => Stream.concat(Stream.make(atOpening), Stream.fromEffect(left)))
    )
    expect(yield* Deadline.within(Stream.runCollect(source), 1000)).toEqual([1000, 1000])
    expect(yield* Deadline.within(Stream.runCollect(Deadline.detachStream(source)), 1000)).toEqual([Infinity, Infinity])
  })
)

it.effect("sets a priority for a stream, and not for its consumer", () =>
  Effect.gen(function* () {
    const source = Stream.fromEffect(Priority.current).pipe(Priority.withStream("high"))
    const both = Stream.mapEffect(source, (inside) => Effect.map(Priority.current, (outside) => [inside, outside]))
    expect(yield* Stream.runCollect(both)).toEqual([["high", "normal"]])
    expect(yield* outcome(Stream.runDrain(Priority.withStream(source, "urgent" as never)))).toBe("defect")
  })
)
