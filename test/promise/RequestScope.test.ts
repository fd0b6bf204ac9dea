// What the end of a request does to the calls of its handler.
import { Context } from "effect"
import { getMaxListeners, once } from "node:events"
import type { ServerResponse } from "node:http"
import { setImmediate as turn } from "node:timers/promises"
import { describe, expect, it } from "vitest"
import { Balancer } from "../../src/index.ts"
import { within } from "../../src/promise/internal/ambient.ts"
import { RequestScope } from "../../src/promise/internal/RequestScope.ts"
import { gate, listen, makeResilience } from "../node/guard/frameworks.ts"

class Replicas extends Balancer.Service<Replicas>()("replicas", {}, { endpoints: ["a"] }) {}

const idempotent = { idempotent: true }
const hang = (signal: AbortSignal) => new Promise<never>((_, reject) => (signal.onabort = () => reject(signal.reason)))

describe.each([
  ["its deadline", (request: RequestScope) => request.timeIsUp()],
  ["its client's leaving", (request: RequestScope) => request.clientLeft("GET")]
])("a request that ends by %s", (_, ending) => {
  const begin = async () => {
    const { resilience } = await makeResilience({
      db: { retry: { backoff: { base: 0 } }, bulkhead: { maxConcurrent: 1, maxQueue: 1, maxWait: "1 minute" } },
      replicas: Replicas
    })
    const request = new RequestScope(Context.empty(), { count: 0 })
    const handle = <A>(handler: () => A) => within({ request }, handler)
    return { ...resilience.policies, request, handle, end: () => ending(request) }
  }

  it("aborts a call that takes the signal, and lets the handler clean up", async () => {
    const { db, end, handle, request } = await begin()
    const steps: Array<unknown> = []
    const handled = handle(async () => {
      await db.run(hang, idempotent).catch((error) => steps.push(error))
      steps.push(await db.run(() => "rollback", idempotent))
      steps.push(await db.run(async (signal) => (await turn(), signal.throwIfAborted(), "refund"), idempotent))
    })
    end()
    await handled
    expect(steps).toEqual([request.reason, "rollback", "refund"])
  })

  it("lets a call's fallback answer, and once if that had begun", async () => {
    const { db, end, handle, replicas, request } = await begin()
    const [began, queued] = [gate(), gate<string>()]
    const given: Array<unknown> = []
    const fallback = (error: unknown) => (given.push(error), began.open(), queued)
    const calls = handle(() => [
      db.run(hang, { ...idempotent, fallback }),
      replicas.run((_endpoint, _signal) => Promise.reject("down"), { fallback })
    ])
    await began
    end()
    await turn()
    queued.open("queued")
    expect(await Promise.all(calls)).toEqual(["queued", "queued"])
    expect(given).toEqual(["down", request.reason])
  })

  it("is not ended again, which would cut off the clean-up", async () => {
    const { db, end, handle, request } = await begin()
    const done = gate<string>()
    end()
    const cleanUp = handle(() => db.run((signal) => Promise.race([hang(signal), done]), idempotent))
    request.timeIsUp()
    done.open("refunded")
    expect(await cleanUp).toBe("refunded")
  })

  it("hands over the value of work that takes no signal", async () => {
    const { db, end, handle, replicas } = await begin()
    const connection = gate<string>()
    const calls = handle(() => [db.run(() => connection, idempotent), replicas.run((_endpoint) => connection)])
    end()
    await turn()
    connection.open("connection")
    expect(await Promise.all(calls)).toEqual(["connection", "connection"])
  })

  it("does not retry such work, or start it from a queue", async () => {
    const { db, end, handle, request } = await begin()
    const failing = gate()
    let starts = 0
    const work = () => (starts++, failing.then(() => Promise.reject("down")))
    const calls = handle(() => [db.run(work, idempotent), db.run(work, idempotent)].map((call) => call.catch((e) => e)))
    end()
    failing.open()
    expect([await Promise.all(calls), starts]).toEqual([["down", request.reason], 1])
  })

  it.each([{}, { signal: new AbortController().signal }])(
    "stops a body that is still coming, with %o",
    async (init) => {
      const { db, end, handle, request } = await begin()
      const sending = gate<ServerResponse>()
      const { port } = await listen((_, response) => {
        response.writeHead(200, { "content-type": "text/event-stream" }).write("data: 1\n\n")
        sending.open(response)
      })
      const response = await handle(() => db.fetch(`http://127.0.0.1:${port}`, init))
      const [text, closed] = [response.text().catch((error) => error), once(await sending, "close")]
      end()
      await closed
      expect(await text).toBe(request.reason)
      await expect.poll(() => db.snapshot().bulkhead.running, { timeout: 20_000 }).toBe(0)
    }
  )
})

it("any number of a request's bodies may be coming at once, with no warning of a leak", () => {
  expect(getMaxListeners(new RequestScope(Context.empty(), { count: 0 }).signal!)).toBe(Infinity)
})
