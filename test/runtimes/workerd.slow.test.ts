// On workerd a request's timers and I/O end with it, and one request may not touch another's I/O.
// The routes are in `worker.ts`. The tests wait for a state wherever they can, so that a busy machine only slows them.
import { describe, expect, it } from "vitest"
import { eventually, startWorker } from "./workerd.ts"

type Worker = Awaited<ReturnType<typeof startWorker>>

/** Long enough for a loopback call on a busy machine. */
const LIMIT = 1000

const reaches = (worker: Worker, state: object) =>
  eventually(async () => expect(await worker.snapshot()).toMatchObject(state))

describe.concurrent("after earlier requests have ended", () => {
  it.for([
    ["a timeout", { timeout: LIMIT }, "/call/hang"],
    ["a deadline", { deadline: LIMIT }, "/call/hang"],
    ["a timeout of a policy built for the request", { timeout: LIMIT }, "/fresh/hang"],
    ["a timeout of work that does no I/O", { timeout: LIMIT }, "/idle"],
    ["Deadline.within", { timeout: "1 minute" }, `/within/hang/${LIMIT}`],
    ["a stream's limit on its first element", { timeout: LIMIT }, "/stream/hang"],
    ["a stream's limit on a later element", { timeout: LIMIT }, "/stream/ok/hang"]
  ] as const)("%s fires", async ([, options, hung], context) => {
    const { get } = await startWorker(context, options)
    for (let round = 0; round < 2; round++) {
      expect(await get("/call/ok")).toBe("ok")
      expect(await get(hung)).toBe("Timeout")
    }
  })

  it("a timeout fires although a request left a timed call behind", async (context) => {
    const { get } = await startWorker(context, { timeout: LIMIT })
    expect(await get("/leave/ok/left")).toBe("ok")
    expect(await get("/call/hang")).toBe("Timeout")
  })

  it("a failed or hung attempt is retried", async (context) => {
    const { get } = await startWorker(context, { retry: { backoff: { base: 20 } }, timeout: LIMIT })
    expect(await get("/call/ok")).toBe("ok")
    expect(await get("/call/down/down/ok")).toBe("ok")
    expect(await get("/call/hang/ok")).toBe("ok")
  })

  it("a slow attempt is hedged", async (context) => {
    const { get } = await startWorker(context, { hedge: { after: 200 } })
    expect(await get("/call/ok")).toBe("ok")
    expect(await get("/call/hang/ok")).toBe("ok")
    expect(await get("/call/hang/ok")).toBe("ok")
  })

  it("an open circuit closes again", async (context) => {
    const worker = await startWorker(context, { circuitBreaker: { window: { calls: 2 }, openFor: 300, trialCalls: 1 } })
    for (let call = 0; call < 2; call++) await worker.get("/call/down")
    await eventually(async () => expect(await worker.get("/call/ok")).toBe("ok"))
    await reaches(worker, { circuitBreaker: { state: "Closed" }, totals: { transitions: { Open: 1 } } })
  })
})

describe.concurrent("overlapping requests", () => {
  it("each time out", async (context) => {
    const { backend, get } = await startWorker(context, { timeout: LIMIT })
    const first = get("/call/first")
    await backend.askedFor("first")
    expect(await Promise.all([first, get("/call/second"), get("/stream/ok/third")])).toEqual(Array(3).fill("Timeout"))
  })

  it("time out although the one that began first has been answered", async (context) => {
    const { backend, get } = await startWorker(context, { timeout: 2 * LIMIT })
    const first = get("/call/first")
    await backend.askedFor("first")
    const second = get("/call/second")
    await backend.askedFor("second")
    await backend.answer("first")
    expect(await Promise.all([first, second])).toEqual(["first", "Timeout"])
  })

  it("are each hedged and retried", async (context) => {
    const { get } = await startWorker(context, { hedge: { after: 200 }, retry: { backoff: { base: 20 } } })
    const paths = ["/call/hang/ok", "/call/down/ok", "/call/hang/ok", "/call/down/ok"]
    expect(await Promise.all(paths.map((path) => get(path)))).toEqual(Array(4).fill("ok"))
  })

  it.for(["call", "stream"])("take turns in the bulkhead's queue behind a %s", async (route, context) => {
    const worker = await startWorker(context, { bulkhead: { maxConcurrent: 1, maxQueue: 2, maxWait: "1 minute" } })
    const answers = []
    for (const [queued, path] of [`/${route}/first`, "/call/second", "/stream/third"].entries()) {
      answers.push(worker.get(path))
      await reaches(worker, { bulkhead: { running: 1, queued } })
    }
    expect(await worker.get("/call/ok")).toBe("BulkheadFull")
    for (const path of ["first", "second", "third"]) await worker.backend.answer(path)
    expect(await Promise.all(answers)).toEqual(["first", "second", "third"])
    expect(await worker.get("/call/ok")).toBe("ok")
    await reaches(worker, { inFlight: 0, bulkhead: { running: 0, queued: 0 } })
  })

  it("time out after their turn in the bulkhead's queue", async (context) => {
    const bulkhead = { maxConcurrent: 1, maxQueue: 1, maxWait: "1 minute" } as const
    const { get } = await startWorker(context, { bulkhead, timeout: LIMIT })
    expect(await Promise.all([get("/call/first"), get("/call/second")])).toEqual(["Timeout", "Timeout"])
  })

  it.for([
    ["maxWait", 200, "/call/ok", "BulkheadFull"],
    ["a deadline", 60_000, "/within/ok/200", "Timeout"]
  ] as const)("leave the bulkhead's queue at %s", async ([, maxWait, path, error], context) => {
    const { backend, get } = await startWorker(context, { bulkhead: { maxConcurrent: 1, maxQueue: 1, maxWait } })
    const holder = get("/call/holder")
    await backend.askedFor("holder")
    expect([await get(path), await get(path)]).toEqual([error, error])
    await backend.answer("holder")
    expect(await holder).toBe("holder")
  })

  it("take turns in the rate limit's queue", async (context) => {
    const { get } = await startWorker(context, { rateLimit: { limit: 1, per: 200, maxWait: "1 minute" } })
    const began = performance.now()
    expect(await Promise.all(Array.from({ length: 4 }, () => get("/call/ok")))).toEqual(Array(4).fill("ok"))
    expect(performance.now() - began).toBeGreaterThan(2 * 200)
    expect(await get("/call/ok")).toBe("ok")
  })
})

/** Each begins a request that calls `gone`, and returns a function that makes the request go away. */
const waysToGo = {
  "interrupts its call": (worker: Worker) => {
    const answer = worker.get("/interrupt/until/gone")
    return () => Promise.all([worker.backend.answer("until"), answer])
  },
  "ends without its call": (worker: Worker) => {
    const answer = worker.get("/leave/until/gone")
    return () => Promise.all([worker.backend.answer("until"), answer])
  },
  "is cancelled by its client": (worker: Worker) => {
    const client = new AbortController()
    const answer = worker.get("/cancellable/gone", client.signal)
    return () => {
      client.abort()
      return answer
    }
  }
}

describe.concurrent.for(Object.entries(waysToGo))("a request that %s", ([, begin]) => {
  const servesAgain = (worker: Worker) => eventually(async () => expect(await worker.get("/call/ok")).toBe("ok"))

  it("gives back the slot that it held", async (context) => {
    const worker = await startWorker(context, { bulkhead: { maxConcurrent: 1 } })
    const go = begin(worker)
    await worker.backend.askedFor("gone")
    await go()
    await servesAgain(worker)
    await reaches(worker, { bulkhead: { running: 0 } })
  })

  it("gives back its place in the bulkhead's queue", async (context) => {
    const worker = await startWorker(context, { bulkhead: { maxConcurrent: 1, maxQueue: 1, maxWait: 3 * LIMIT } })
    const holder = worker.get("/call/holder")
    await worker.backend.askedFor("holder")
    const go = begin(worker)
    await reaches(worker, { bulkhead: { queued: 1 } })
    await go()
    await worker.backend.answer("holder")
    expect(await holder).toBe("holder")
    await servesAgain(worker)
    await reaches(worker, { bulkhead: { running: 0, queued: 0 } })
  })

  it("does not hold up the rate limit's queue", async (context) => {
    const worker = await startWorker(context, { rateLimit: { limit: 1, per: 2 * LIMIT, maxWait: "1 minute" } })
    expect(await worker.get("/call/ok")).toBe("ok")
    const go = begin(worker)
    await reaches(worker, { rateLimit: { queued: 1 } })
    await go()
    expect(await worker.get("/call/ok")).toBe("ok")
  })
})

it("a request that is alive keeps its slot for longer than a lost one would", async (context) => {
  const { backend, get } = await startWorker(context, { bulkhead: { maxConcurrent: 1 } })
  const holder = get("/call/holder")
  await backend.askedFor("holder")
  for (let second = 0; second < 8; second++) {
    await new Promise((resolve) => setTimeout(resolve, 1000))
    expect(await get("/call/ok")).toBe("BulkheadFull")
  }
  await backend.answer("holder")
  expect(await holder).toBe("holder")
})

it("runs the face for promises", async (context) => {
  const { get } = await startWorker(context, { bulkhead: { maxConcurrent: 5 }, timeout: LIMIT }, "promiseWorker.ts")
  const answers = [await get("/run/ok"), await get("/fetch/ok"), await get("/run/hang"), await get("/health")]
  expect(answers).toEqual(["ok", "ok", "Timeout", "ready"])
})
