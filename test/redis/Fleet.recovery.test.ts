// The default breaker after a long outage, and orders that end, in virtual time.
import { Effect, Random } from "effect"
import { it } from "vitest"
import { describeRedis, times } from "./support.ts"
import { circuitsOf, setUpWorld } from "./virtual.ts"

const ROUNDS = 6

describeRedis("a fleet with the default breaker", () => {
  for (const [outage, work] of [
    ["fails", Effect.delay(Effect.fail("down"), 5)],
    ["hangs", Effect.never]
  ] as const) {
    for (const size of [2, 10]) {
      it(`of ${size} has its traffic back within 3 s of a dependency that ${outage} for long`, async (test) => {
        const { fleet, play, time } = await setUpWorld(test)
        const all = await play(fleet(size, { circuitBreaker: {}, timeout: "1 second" }))
        let isDown = false
        let refusedAt = 0
        const call = Effect.suspend(() => (isDown ? work : Effect.sleep(20)))
        const noteRefusal = Effect.sync(() => (refusedAt = time.now))
        for (const policy of all) {
          const one = Effect.ignore(Effect.catchTag(policy.protect(call), "CircuitOpen", () => noteRefusal))
          const gap = Effect.flatMap(Random.next, (chance) => Effect.sleep(100 * chance))
          await play(Effect.forkScoped(Effect.forever(Effect.andThen(gap, Effect.forkScoped(one)))))
        }
        const delays: Array<number> = []
        // The dependency comes back at a different point of a round each time.
        for (const lasts of times(ROUNDS, (index) => 12_000 + (index * 2600) / ROUNDS)) {
          isDown = true
          await play(Effect.sleep(lasts))
          test.expect(circuitsOf(all).filter(({ state }) => state === "Closed")).toEqual([])
          isDown = false
          const backAt = time.now
          await play(Effect.sleep(6000))
          delays.push(Math.round(refusedAt - backAt))
        }
        test.expect(Math.max(...delays), String(delays)).toBeLessThanOrEqual(3000)
      })
    }
  }
})

describeRedis("a fleet with one bad request that every instance repeats", () => {
  it("opens, still serves the other calls, and closes for them", async (test) => {
    const { fleet, logs, play } = await setUpWorld(test)
    const all = await play(fleet(3, { circuitBreaker: {} }))
    for (const policy of all) {
      const bad = Effect.ignore(policy.protect(Effect.fail("500")))
      await play(Effect.forkScoped(Effect.forever(Effect.andThen(bad, Effect.sleep(400)))))
    }
    await play(Effect.sleep(15_000))
    test
      .expect(
        circuitsOf(all).filter(({ state }) => state === "Closed"),
        logs.join("\n")
      )
      .toEqual([])
    const good = Effect.forEach(all, (policy) => Effect.delay(policy.protect(Effect.sleep(20)), 330))
    await play(Effect.replicateEffect(good, 10))
    test.expect(circuitsOf(all).map(({ state }) => state)).toEqual(["Closed", "Closed", "Closed"])
  })
})

describeRedis("an order that ends", () => {
  const order = { state: "Open", for: "10 seconds", reason: 'a "migration" 支付' } as const

  it("reaches everyone with its reason, outlives a flush, and ends everywhere on time", async (test) => {
    const { fleet, flush, join, play } = await setUpWorld(test)
    const all = await play(fleet(3, { circuitBreaker: {} }))
    await play(Effect.andThen(all[0]!.circuit.force(order), Effect.sleep(1000)))
    await flush()
    await play(Effect.sleep(1000))
    all.push(await play(Effect.tap(join({ circuitBreaker: {} }), Effect.sleep(1000))))
    const left = circuitsOf(all)[0]!.order!.endsInMillis!
    for (const circuit of circuitsOf(all)) {
      test.expect(circuit).toMatchObject({ state: "Open", forced: true, order: { reason: order.reason } })
      test.expect(Math.abs(circuit.order!.endsInMillis! - left)).toBeLessThan(5)
    }
    await play(Effect.sleep(left + 5))
    test.expect(circuitsOf(all)).toMatchObject(times(4, () => ({ state: "Closed", forced: false })))
    await play(Effect.sleep(1000))
    all.push(await play(join({ circuitBreaker: {} })))
    test.expect(circuitsOf(all)).toMatchObject(times(5, () => ({ state: "Closed", forced: false })))
  })

  it("ends without Redis too, and its end does not undo a later order", async (test) => {
    const { fleet, network, play } = await setUpWorld(test)
    const all = await play(fleet(3, { circuitBreaker: {} }))
    await play(Effect.andThen(all[0]!.circuit.force(order), Effect.sleep(1000)))
    network.isUp = false
    await play(Effect.andThen(all[2]!.circuit.force({ state: "Closed", for: "1 hour" }), Effect.sleep(10_000)))
    test.expect(circuitsOf(all).map(({ forced }) => forced)).toEqual([false, false, true])
    network.isUp = true
    await play(Effect.sleep(1000))
    test.expect(circuitsOf(all)).toMatchObject(times(3, () => ({ state: "Closed", forced: true })))
  })

  it("is carried with half an emoji in its reason, or a length of centuries", async (test) => {
    const { fleet, logs, play } = await setUpWorld(test)
    const all = await play(fleet(2, { circuitBreaker: {} }))
    await play(
      Effect.andThen(all[0]!.circuit.force({ state: "Open", for: 1e15, reason: "cut \ud83d" }), Effect.sleep(1000))
    )
    test.expect(circuitsOf(all)[1]).toMatchObject({ state: "Open", order: { reason: "cut \ufffd" } })
    test.expect(logs.filter((line) => line.startsWith("Fleet"))).toEqual([])
  })
})
