// Real timers, sockets and processes.
import { execFile } from "node:child_process"
import { once } from "node:events"
import { get } from "node:http"
import { promisify } from "node:util"
import { Worker } from "node:worker_threads"
import { expect, it } from "@effect/vitest"
import { Deferred, Effect } from "effect"
import { TimeLimiter } from "../../src/index.ts"
import { outcome } from "../support.ts"

// On its own thread, so that it answers while ours is blocked. It sets a flag once it has replied.
const SERVER = `
  const { parentPort, workerData: replied } = require("node:worker_threads")
  const server = require("node:http").createServer((request, response) => {
    parentPort.postMessage("asked")
    if (request.url === "/silent") return
    Atomics.wait(replied, 0, 0, 5000)
    response.end("reply", () => Atomics.store(replied, 0, 2))
  })
  server.listen(0, "127.0.0.1", () => parentPort.postMessage(server.address().port))`

it.live.each([
  ["/ready", "reply"],
  ["/silent", "Timeout"]
])("a call to %s gives %s when our own event loop stalls past its timeout", ([path, expected]) =>
  Effect.gen(function* () {
    const replied = new Int32Array(new SharedArrayBuffer(4))
    const server = yield* Effect.acquireRelease(
      Effect.sync(() => new Worker(SERVER, { eval: true, workerData: replied })),
      (worker) => Effect.promise(() => worker.terminate())
    )
    const [port] = yield* Effect.promise(() => once(server, "message"))
    const reply = yield* Deferred.make<string>()
    get(`http://127.0.0.1:${port}${path}`, (response) =>
      response.on("data", (body) => Deferred.doneUnsafe(reply, Effect.succeed(String(body))))
    ).on("error", () => {})
    yield* Effect.promise(() => once(server, "message"))

    const limiter = yield* TimeLimiter.make("stalled", 100)
    setImmediate(() => {
      Atomics.store(replied, 0, 1)
      Atomics.notify(replied, 0)
      const until = performance.now() + 300
      while (performance.now() < until || (path === "/ready" && Atomics.load(replied, 0) !== 2));
    })
    expect(yield* outcome(limiter.protect(Deferred.await(reply)))).toBe(expected)
  })
)

it("a process stays alive through a backoff, and exits with a circuit open and a long timeout unused", async () => {
  const program = new URL("../programs/exit.ts", import.meta.url).pathname
  // Held by either 60 s timer, it would be killed instead.
  const { stdout } = await promisify(execFile)(process.execPath, ["--import", "tsx", program], { timeout: 40_000 })
  expect(stdout).toContain("Open after 2 attempts")
})
