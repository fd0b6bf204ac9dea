import { expect, it } from "vitest"
import { Alarm, AlarmHeap } from "../../../src/internal/collections/AlarmHeap.ts"
import { Breaker } from "../../../src/internal/sections/circuitBreaker/machines/Breaker.ts"
import { RollingCount } from "../../../src/internal/collections/RollingCount.ts"
import { CountWindow } from "../../../src/internal/sections/circuitBreaker/machines/Window.ts"
import { BreakerOptions } from "../../../src/internal/sections/circuitBreaker/options.ts"
import { decodeOrThrow } from "../../../src/internal/kit.ts"
import { seeded } from "../../support.ts"

class Silent extends Alarm {
  ring() {}
}

it("the alarm heap always gives the earliest, however alarms come and go", () => {
  const random = seeded(1)
  const heap = new AlarmHeap()
  const alarms = Array.from({ length: 60 }, () => new Silent())
  const inside = new Set<Alarm>()
  for (let step = 0; step < 20_000; step++) {
    const alarm = (random() < 0.2 ? heap.earliest : undefined) ?? alarms[Math.floor(random() * alarms.length)]!
    heap.remove(alarm)
    inside.delete(alarm)
    if (random() < 0.6) {
      alarm.at = Math.floor(random() * 100)
      heap.add(alarm)
      inside.add(alarm)
    }
    expect(heap.earliest?.at ?? Infinity).toBe(Math.min(...[...inside].map(({ at }) => at)))
  }
})

it("a rolling count agrees with a list of times", () => {
  const random = seeded(2)
  const count = new RollingCount(1000, 10)
  const times: Array<number> = []
  for (let now = 0, step = 0; step < 2000; step++) {
    now += Math.floor(random() ** 6 * 1500)
    const then = random() < 0.3 ? now - Math.floor(random() * 1200) : now
    if (then === now) count.add(now)
    else count.addAsOf(then, now)
    times.push(then)
    expect(count.total(now)).toBe(times.filter((time) => Math.floor(now / 100) - Math.floor(time / 100) < 10).length)
  }
})

it("a count window marks a result as failed only while it is still inside", () => {
  const window = new CountWindow(3)
  const [first, second] = [1, 2, 3, 4].map(() => window.record(false, true))
  window.markFailed(first!)
  expect(window.results().failures).toBe(0)
  window.markFailed(second!)
  expect(window.results().failures).toBe(1)
  window.record(false, false)
  expect(window.results()).toEqual({ calls: 3, failures: 0, slow: 2 })
})

const breaker = () => new Breaker(decodeOrThrow("b", BreakerOptions, { window: { calls: 1 } }))

it("a breaker with nothing running is not stuck, even where a limit of zero refuses calls", () => {
  expect(breaker().allStuck(0)).toBe(false)
})

it("a breaker that follows its fleet opens, and remembers whether it had tripped by itself", () => {
  const [healthy, tripped] = [breaker(), breaker()]
  tripped.record(tripped.admit(0, true, false)!, "failure", 0, 0)
  for (const each of [healthy, tripped]) each.follow(500, 0)
  expect([healthy, tripped]).toMatchObject([
    { state: "Open", imposed: true },
    { state: "Open", imposed: false }
  ])
})
