// One real incident. Two shops, each with its own servers, get the same orders and the same trouble at once.
import { Clock, Console, Effect, Fiber, Latch } from "effect"
import { Deadline } from "effect-resilience"
import type { Recorder, Report } from "effect-resilience/testing"
import { progressHeader, progressLine } from "./output.ts"
import { traffic, trouble } from "./scenario.ts"

export interface Shop {
  readonly recorder: Recorder.Recorder
  /** Tells whether the customer got a fallback. */
  readonly placeOrder: (order: number) => Effect.Effect<boolean, unknown>
  /** Closed while the trouble lasts. */
  readonly isWell: Latch.Latch
}

/** The orders go on until the protected shop is back to normal, for at most this much longer. */
const MORE_TIME_TO_RECOVER = 8000

/** Every circuit has closed, and every replica had most of its share in the last second. */
const isBackToNormal = (report: Report.Report): boolean => {
  const replicas = Object.keys(report.totals.replicas)
  const sentTo = (replica: string) =>
    report.timeline.slice(-5).reduce((sum, point) => sum + point.replicas[replica]!.sent, 0)
  return (
    [report, ...Object.values(report.services ?? {})].every(
      ({ transitions }) => (transitions.at(-1)?.to ?? "Closed") === "Closed"
    ) && replicas.every((replica) => sentTo(replica) >= (0.75 * traffic.ordersPerSecond) / replicas.length)
  )
}

/** Gives the unprotected shop's report, and then the protected one's. */
export const sideBySide = Effect.fnUntraced(function* (incident: string, shops: readonly [Shop, Shop]) {
  const isOver = yield* Latch.make()
  const reports = Effect.all([shops[0].recorder.report, shops[1].recorder.report])

  const run = ({ isWell, placeOrder, recorder }: Shop) => {
    const sickness = isWell.close.pipe(
      Effect.andThen(Effect.sleep(trouble.until - trouble.from)),
      Effect.andThen(isWell.open),
      recorder.incident(incident),
      Effect.delay(trouble.from)
    )
    const customer = (order: number) =>
      recorder.call(Deadline.within(placeOrder(order), traffic.customerPatience), { isFallback: Boolean })
    return Effect.all([sickness, steadily(customer, isOver)], { concurrency: 2 })
  }

  const showProgress = Effect.gen(function* () {
    yield* Console.log(`\n${progressHeader}`)
    const start = yield* Clock.currentTimeMillis
    for (let time = 1000; !isOver.isOpen(); time += 1000) {
      yield* sleepUntil(start + time)
      const soFar = yield* reports
      yield* Console.log(progressLine(time, soFar))
      if (time >= traffic.duration + (isBackToNormal(soFar[1]) ? 0 : MORE_TIME_TO_RECOVER)) yield* isOver.open
    }
  })
  yield* Effect.all([run(shops[0]), run(shops[1]), showProgress], { concurrency: 3 })
  return yield* reports
})

/** Each order starts on time, however slow the earlier ones are: customers do not queue behind each other. */
const steadily = Effect.fnUntraced(function* (
  place: (order: number) => Effect.Effect<unknown, unknown>,
  isOver: Latch.Latch
) {
  const start = yield* Clock.currentTimeMillis
  const orders: Array<Fiber.Fiber<unknown, unknown>> = []
  while (!isOver.isOpen()) {
    orders.push(yield* Effect.forkChild(place(orders.length)))
    yield* sleepUntil(start + (orders.length * 1000) / traffic.ordersPerSecond)
  }
  yield* Fiber.awaitAll(orders)
})

const sleepUntil = (time: number) =>
  Effect.flatMap(Clock.currentTimeMillis, (now) => (now < time ? Effect.sleep(time - now) : Effect.void))
