// Each rule of the adaptive limit, alone. What they achieve together is in test/Bulkhead/adaptive.slow.test.ts.
import { describe, expect, it } from "vitest"
import type { Ending } from "../../../../../src/internal/model/Ending.ts"
import { Misses } from "../../../../../src/internal/sections/bulkhead/machines/adaptive/Misses.ts"
import { QueueLimit } from "../../../../../src/internal/sections/bulkhead/machines/adaptive/QueueLimit.ts"
import { Rounds } from "../../../../../src/internal/sections/bulkhead/machines/adaptive/Rounds.ts"
import { SheddingLimit } from "../../../../../src/internal/sections/bulkhead/machines/adaptive/SheddingLimit.ts"
import { AdaptiveLimit } from "../../../../../src/internal/sections/bulkhead/machines/AdaptiveLimit.ts"

const TIMEOUT = 500

const times = (count: number, step: (index: number) => unknown) => {
  for (let index = 0; index < count; index++) step(index)
}

describe("a cut", () => {
  /** A ceiling of 100, and a dependency that has answered in 20 ms. */
  const healthy = () => {
    const adaptive = new AdaptiveLimit(100)
    adaptive.record("success", 0, 20, 1, TIMEOUT, false)
    return adaptive
  }
  const miss = (
    adaptive: AdaptiveLimit,
    now: number,
    { ending = "timeout" as Ending, after = TIMEOUT, running = 50, isRetry = false } = {}
  ) => {
    times(3, () => adaptive.record(ending, now - after, now, running, TIMEOUT, isRetry))
    return adaptive
  }

  it.each([
    ["timeouts", {}, 10],
    ["callers who give up late", { ending: "cancelled", after: 100 }, 10],
    ["callers who give up early", { ending: "cancelled", after: 30 }, 100],
    ["retries that time out", { isRetry: true }, 100]
  ] as const)("after three %s, with 50 running, leaves %j", (_, how, limit) => {
    expect(miss(healthy(), 1000, how).limit).toBe(limit)
  })

  it("is not repeated for attempts that began before it", () => {
    const adaptive = miss(healthy(), 1000)
    expect([miss(adaptive, 1400).limit, miss(adaptive, 1500).limit]).toEqual([10, 2])
  })

  it("learns nothing from late answers to attempts that began before it", () => {
    const adaptive = miss(healthy(), 1000)
    times(20, () => adaptive.record("success", 990, 1400, 10, TIMEOUT, false))
    expect(adaptive.limit).toBe(10)
  })

  it("becomes a pause when one slot is still too many", () => {
    const adaptive = miss(miss(healthy(), 1000, { running: 5 }), 1500, { running: 1 })
    expect([adaptive.ask(0, 1990), adaptive.ask(0, 2000)]).toEqual([false, true])
  })

  const limitOnAsking = (adaptive: AdaptiveLimit, running: number, now: number) => {
    adaptive.ask(running, now)
    return adaptive.limit
  }

  it("is undone by a quiet spell as long as callers wait, and no shorter", () => {
    expect([1400, 1500].map((now) => limitOnAsking(miss(healthy(), 1000), 0, now))).toEqual([10, 20])
  })

  it("is undone when work that never ends has every slot", () => {
    expect([1900, 2000].map((now) => limitOnAsking(miss(healthy(), 1000), 10, now))).toEqual([10, 20])
  })

  it("is undone neither by an open circuit's quiet, nor while attempts start", () => {
    const adaptive = miss(healthy(), 1000)
    adaptive.circuitMoved(3000)
    expect([3000, 3400, 3800].map((now) => limitOnAsking(adaptive, 0, now))).toEqual([10, 10, 10])
  })
})

describe("answers have stopped", () => {
  const missesNeeded = (misses: Misses, { startedAt = 1000, usual = 20 } = {}) => {
    let count = 1
    while (count < 1000 && !misses.haveStopped(startedAt, TIMEOUT, usual)) count++
    return count
  }
  const afterRunOfThree = (latency: number, { answers = 1, usual = 20 } = {}) => {
    const misses = new Misses()
    missesNeeded(misses)
    times(answers, () => misses.answered(0, latency, usual, TIMEOUT))
    return missesNeeded(misses, { usual })
  }

  it("never, if a later attempt was answered quickly", () => {
    const misses = new Misses()
    misses.answered(1100, 20, 20, TIMEOUT)
    expect(missesNeeded(misses)).toBe(1000)
  })

  it("only at a far longer run than one that ended in a quick answer, until that is forgotten", () => {
    expect([afterRunOfThree(20), afterRunOfThree(20, { answers: 100 })]).toEqual([18, 4])
  })

  it("at a hundred in any case, and a run that long is never harmless", () => {
    const afterRunOf = (length: number) => {
      const misses = new Misses()
      times(length, () => misses.haveStopped(1000, TIMEOUT, 20))
      misses.answered(0, 20, 20, TIMEOUT)
      return missesNeeded(misses)
    }
    expect([afterRunOf(50), afterRunOf(100)]).toEqual([100, 3])
  })

  it("at three again if answers are slow, unless they always were", () => {
    expect([afterRunOfThree(400), afterRunOfThree(400, { usual: 300 })]).toEqual([3, 18])
  })
})

describe("the queue", () => {
  /** Keeps every slot busy for so many answers, and returns the limit after each. */
  const saturate = (
    queue: QueueLimit,
    answers: number,
    latencyAt: (running: number) => number,
    timeLimit = Infinity
  ) => {
    let now = 0
    return Array.from({ length: answers }, () => {
      const running = Math.floor(queue.limit)
      const latency = latencyAt(running)
      queue.record(latency, running, timeLimit, (now += latency / running))
      return queue.limit
    })
  }
  const workers = (count: number, latency: number) => (running: number) => latency * Math.max(1, running / count)
  /** It has seen answers of 20 ms, far below its ceiling. */
  const calm = (ceiling = 100) => {
    const queue = new QueueLimit(ceiling)
    times(10, (index) => queue.record(20, 1, Infinity, 20 * index))
    return queue
  }
  const settled = (count: number, timeLimit = Infinity) => {
    const queue = calm()
    queue.cutTo(1)
    saturate(queue, 600, workers(count, 20), timeLimit)
    return queue
  }

  it("may hold half of what is served, or two and a half attempts, or less near the time limit", () => {
    const limits = [settled(20), settled(1), settled(20, 40)].map(({ limit }) => limit)
    // Only whole slots are used, so it settles up to one above.
    for (const [index, exact] of [30, 3.5, 26].entries()) expect(Math.abs(limits[index]! - exact)).toBeLessThan(1.2)
  })

  it("lets the limit climb straight back after an outage", () => {
    const queue = calm()
    queue.cutTo(1)
    expect(saturate(queue, 60, () => 20).at(-1)).toBe(100)
  })

  it("lets it climb back as fast once answers are far quicker", () => {
    expect(saturate(settled(2), 60, () => 5).at(-1)).toBe(100)
  })

  it("is found with no cut, if attempts often reach the ceiling", () => {
    expect(saturate(calm(), 2000, workers(10, 20)).at(-1)).toBeLessThan(17)
  })

  it("is not taken for the cause while quick answers get through", () => {
    let answers = 0
    expect(Math.min(...saturate(calm(), 2000, () => (++answers % 2 === 0 ? 5 : 400)))).toBe(100)
  })

  it.each([
    [60, true],
    [6, false]
  ])("is looked for again after a cut to %i slots: %s", (slots, isProbed) => {
    const queue = calm(1000)
    times(10, () => queue.record(200, 1, Infinity, 200))
    queue.cutTo(slots)
    expect(Math.min(...saturate(queue, 500, workers(4, 20))) < 0.8 * slots).toBe(isProbed)
  })

  it("is not looked for while the limit holds nothing back", () => {
    const queue = calm()
    times(1000, (index) => {
      queue.record(200, 50, Infinity, 4 * index)
      expect(queue.limit).toBe(100)
    })
  })

  it.each([
    ["at once if far less gets done", 200, 500],
    ["in the end if it is only a little slower", 40, 4000]
  ])("is told from work that has become slower, %s", (_, latency, answers) => {
    expect(saturate(settled(4), answers, () => latency).at(-1)).toBeGreaterThan(20)
  })

  it("is measured after a new limit has taken effect, and over two latencies", () => {
    const rounds = new Rounds()
    rounds.restart(5)
    const ends = Array.from({ length: 30 }, (_, now) => rounds.add(now < 5 ? 100 : 10, 1, now))
    expect(ends.flatMap((round, now) => (round ? [[now, round.latency]] : []))).toEqual([[25, 10]])
  })
})

describe("overload answers", () => {
  /** Offers a call every `gap` ms that is answered at once, and returns which were sent. */
  const dependency = (gap = 10) => {
    const shedding = new SheddingLimit()
    let now = 0
    const offer = (calls: number, isRefused: (now: number) => boolean) =>
      Array.from({ length: calls }, () => {
        const isSent = shedding.allows((now += gap))
        if (isSent) shedding.record(isRefused(now), 1, now)
        return isSent
      })
    return { offer, shedding }
  }
  const shareOf = (sent: Array<boolean>) => sent.filter(Boolean).length / sent.length
  const acceptsOneIn = (count: number) => {
    let sent = 0
    return () => ++sent % count !== 0
  }
  /** Accepts one call in each 100 ms. */
  const quota = () => {
    let last = -1
    return (now: number) => last === (last = Math.floor(now / 100))
  }

  it("hold calls back at a quota, where one slot would not", () => {
    expect(shareOf(dependency().offer(1000, quota()))).toBeLessThan(0.35)
  })

  it("do so soon, however long few were refused before", () => {
    const { offer } = dependency()
    let sent = 0
    offer(10_000, () => ++sent % 10 === 0)
    expect(shareOf(offer(3000, quota()))).toBeLessThan(0.6)
  })

  it("give slots back within seconds of the last", () => {
    const { offer, shedding } = dependency(100)
    offer(31, () => true)
    offer(20, () => false)
    expect(shedding.limit).toBeGreaterThan(20)
  })

  it("are let be when they are a short burst, or about half of the answers", () => {
    expect(shareOf(dependency(1).offer(400, () => true))).toBe(1)
    const { offer, shedding } = dependency()
    let sent = 0
    offer(100, () => sent++ % 20 < 11)
    expect(shedding.limit).toBe(Infinity)
  })

  it("are let be for a long while once sending less has not helped", () => {
    expect(shareOf(dependency().offer(2000, acceptsOneIn(5)))).toBeGreaterThan(0.9)
  })

  it("are let be once holding back costs answers, even if half of what is sent is accepted", () => {
    const { offer, shedding } = dependency()
    offer(100, acceptsOneIn(3))
    offer(1, () => true)
    // Nine in ten find the slots taken.
    times(100, (index) => shedding.allows(1010) && index % 10 === 0 && shedding.record(index % 20 === 0, 1, 1010))
    expect(shedding.limit).toBe(Infinity)
  })

  it("are let be once no larger share is accepted, even if all are still sent", () => {
    const { offer, shedding } = dependency()
    const refuses = acceptsOneIn(3)
    const limits = Array.from({ length: 200 }, () => (offer(1, refuses), shedding.limit))
    expect([limits[70], limits[199]]).toEqual([1, Infinity])
  })
})
