import { setImmediate as turn } from "node:timers/promises"
import { expect, it, onTestFinished } from "vitest"
import { Resilience } from "../../src/promise/index.ts"
import { collectGarbage } from "../process.ts"

it("frees the slot of a stream that was dropped half-read, and of none that is still held", async ({ signal }) => {
  const resilience = await Resilience.make({ feed: { bulkhead: { maxConcurrent: 3 } } })
  onTestFinished(resilience.close)
  const { feed } = resilience.policies
  const closed: Array<string> = []
  let goOn!: () => void
  const later = new Promise<void>((resolve) => (goOn = resolve))
  const open = (name: string) =>
    feed.stream(async function* () {
      try {
        if (name === "awaited") await later
        yield* [1, 2]
      } finally {
        closed.push(name)
      }
    })

  const held = open("held")
  await held.next()
  const awaited = open("awaited").next()
  await open("dropped").next()
  while (feed.snapshot().bulkhead.running === 3 && !signal.aborted) await turn(collectGarbage())

  expect(closed).toEqual(["dropped"])
  expect(feed.snapshot().totals.calls).toMatchObject({ success: 1, failure: 0 })
  goOn()
  expect([(await awaited).value, (await held.next()).value]).toEqual([1, 2])
})
