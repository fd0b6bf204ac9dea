// Real servers on loopback, in real time.
import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch, Layer, Queue, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { freePort } from "../../examples/fleet/RedisServer.ts"
import { recognize } from "../../src/internal/model/verdict/recognize.ts"
import { Deadline, Fallback, isRefusal, isUnavailable, Policy, Priority } from "../../src/index.ts"
import { EventLoop } from "../../src/node/index.ts"
import { ResilientRpc } from "../../src/rpc/index.ts"
import { serve } from "../http/serving.ts"
import { outcome, scripted, start } from "../support.ts"
import { Api, connect, NotFound, served } from "./support.ts"
import { block } from "../process.ts"

const retry = { backoff: { base: 1 } }
const millisLeft = Effect.map(Deadline.remaining, (left) => (Duration.isFinite(left) ? Duration.toMillis(left) : null))

const protect = Effect.fnUntraced(function* (plain: Effect.Success<ReturnType<typeof connect>>) {
  const policy = yield* Policy.make("remote", {
    retry,
    circuitBreaker: { window: { calls: 10 } },
    timeout: "50 seconds"
  })
  return { ...(yield* ResilientRpc.protectClient(policy, Api, plain)), policy }
})

describe.each(["http", "websocket"] as const)("over %s", (protocol) => {
  it.live("a deadline stops a chain", () =>
    Effect.gen(function* () {
      const stopped = Latch.makeUnsafe()
      let left: number | null = null
      const hang = Effect.flatMap(millisLeft, (millis) => ((left = millis), Effect.never))
      const last = yield* protect(yield* served(protocol, { Read: () => Effect.ensuring(hang, stopped.open) }))
      const first = yield* protect(yield* served(protocol, { Read: () => last.Read() }))
      // Both connections are open before the time starts.
      yield* Effect.all([first.Write(), last.Write()])
      expect(yield* outcome(Deadline.within(first.Read(), 2000))).toBe("Timeout")
      yield* stopped.await
      expect(left).toBeGreaterThan(0)
      expect(left).toBeLessThanOrEqual(2001)
      expect((yield* first.policy.snapshot).circuitBreaker.failurePercent).toBe(0)
    })
  )

  it.live("the server stops at the deadline by itself", () =>
    Effect.gen(function* () {
      const plain = yield* served(protocol, { Write: () => Effect.never })
      const error = yield* Effect.flip(plain.Write(undefined, { headers: { "x-rpc-timeout-ms": "20" } }))
      expect(error).toMatchObject({ _tag: "ServerUnavailable", reason: "Timeout" })
    })
  )

  it.live("priority arrives at the end of a chain, if the servers read it", () =>
    Effect.gen(function* () {
      const own = { Read: () => Priority.current, Watch: () => Stream.fromEffect(Priority.current) }
      const trusting = () => ResilientRpc.layer({ readPriority: true })
      const last = yield* protect(yield* served(protocol, own, trusting()))
      const first = yield* protect(yield* served(protocol, { Read: last.Read, Watch: last.Watch }, trusting()))
      const wary = yield* protect(yield* served(protocol, own))
      const all = Effect.all([first.Read(), Stream.runCollect(first.Watch()), wary.Read()])
      expect(yield* Priority.with(all, "critical")).toEqual(["critical", ["critical"], "normal"])
      expect(yield* all).toEqual(["normal", ["normal"], "normal"])
    })
  )

  it.live("a handler that charged a card and met an open circuit is no refusal, and is not run again", () =>
    Effect.gen(function* () {
      const warehouse = yield* Policy.make("remote", { circuitBreaker: {} })
      yield* warehouse.circuit.forceOpen
      let charges = 0
      const client = yield* protect(
        yield* served(protocol, { Write: () => (charges++, warehouse.protect(Effect.void)) })
      )
      const error = yield* Effect.flip(Fallback.whenRefused(client.Write(), client.policy, () => Effect.void))
      expect(error).toMatchObject({ _tag: "ServerUnavailable", reason: "CircuitOpen" })
      expect([isRefusal(error), isUnavailable(error), charges]).toEqual([false, false, 1])
      expect(yield* Fallback.whenDown(Effect.fail(error), "f", () => Effect.succeed("down"))).toBe("down")
    })
  )

  it.live("only the server that refused says that nothing ran", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("ingress", { rateLimit: { limit: 1, per: "1 hour" } })
      const last = yield* protect(yield* served(protocol, {}, ResilientRpc.layer({ policy })))
      yield* last.Write()
      const refused = yield* Effect.flip(last.Write())
      expect(refused).toMatchObject({ _tag: "ServerRefused", reason: "RateLimited" })
      expect(isRefusal(refused)).toBe(false)
      expect(Duration.toMinutes((refused as { retryAfter: Duration.Duration }).retryAfter)).toBeGreaterThan(50)

      const first = yield* protect(yield* served(protocol, { Write: last.Write }))
      expect(yield* Effect.flip(first.Write())).toMatchObject({ _tag: "ServerUnavailable", reason: "RateLimited" })
    })
  )

  it.live("a server that is short of CPU refuses requests before they run, and never a critical one", () =>
    Effect.gen(function* () {
      let [sent, ran, answered, refused] = [0, 0, 0, 0]
      const Write = () => Effect.sync(() => (ran++, block(10)))
      const guard = Layer.provide(ResilientRpc.layer({ readPriority: true }), EventLoop.layer())
      const client = yield* served(protocol, { Write }, guard)
      const write = (priority: string) =>
        Effect.map(client.Write(undefined, { headers: { "x-rpc-priority": priority } }), () => answered++)
      // One burst would be worked off whole, so each answer brings three more requests.
      const flood: Effect.Effect<unknown, unknown> = Effect.suspend(() => {
        if (refused >= 20 || ++sent > 1000) return Effect.void
        if (sent % 10 === 0) return write("critical")
        return write("normal").pipe(
          Effect.as(Effect.replicateEffect(flood, 3, { concurrency: 3 })),
          Effect.catchTag("ServerRefused", () => Effect.succeed(Effect.sync(() => refused++))),
          Effect.flatten
        )
      })
      yield* flood
      expect(refused).toBeGreaterThanOrEqual(20)
      expect(ran).toBe(answered)
    })
  )

  it.live("a declared error arrives typed, once, and does not count", () =>
    Effect.gen(function* () {
      const client = yield* protect(yield* served(protocol, { Read: () => Effect.fail(new NotFound()) }))
      expect(yield* Effect.flip(client.Read())).toBeInstanceOf(NotFound)
      expect(yield* client.policy.snapshot).toMatchObject({ totals: { attempts: 1 }, circuitBreaker: { calls: 0 } })
    })
  )

  it.live("a stream is retried until its first element, and not after", () =>
    Effect.gen(function* () {
      const down = Deadline.within(Effect.void, 0)
      const { call, starts } = scripted<unknown, unknown, never>(down, Effect.void)
      const seen = Latch.makeUnsafe()
      const breaks = Stream.drain(Stream.fromEffect(Effect.andThen(seen.await, down)))
      const Watch = () => Stream.unwrap(Effect.as(call, Stream.concat(Stream.make(1, 2), breaks)))
      const client = yield* protect(yield* served(protocol, { Watch }))
      const got: Array<unknown> = []
      const ending = yield* outcome(Stream.runForEach(client.Watch(), (value) => (got.push(value), seen.open)))
      expect([got, ending, starts.length]).toEqual([[1, 2], "ServerUnavailable", 2])
    })
  )

  it.live("a stream holds the server's slot until its consumer leaves", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("ingress", { bulkhead: { maxConcurrent: 1, maxQueue: 0 } })
      const stopped = Latch.makeUnsafe()
      const Watch = () => Stream.ensuring(Stream.concat(Stream.make(1), Stream.never), stopped.open)
      const client = yield* protect(yield* served(protocol, { Watch }, ResilientRpc.layer({ policy })))
      const during = yield* Effect.scoped(
        Effect.gen(function* () {
          expect(yield* Queue.take(yield* client.Watch(undefined, { asQueue: true }))).toBe(1)
          return yield* outcome(client.Write())
        })
      )
      yield* stopped.await
      expect([during, yield* client.Write()]).toEqual(["ServerRefused", "written"])
    })
  )

  it.live("the client's timeout cancels the handler", () =>
    Effect.gen(function* () {
      const stopped = Latch.makeUnsafe()
      const plain = yield* served(protocol, { Write: () => Effect.ensuring(Effect.never, stopped.open) })
      yield* plain.Read()
      const client = yield* ResilientRpc.protectClient(yield* Policy.make("remote", { timeout: 1500 }), Api, plain)
      const call = yield* start(outcome(client.Write()))
      yield* stopped.await
      expect(yield* Fiber.join(call)).toBe("Timeout")
    })
  )

  it.live.each([
    [401, "ignored"],
    [500, "failure"],
    [503, "overload"]
  ] as const)("status %d in front of the server is %s", ([status, ending]) =>
    Effect.gen(function* () {
      const url = yield* serve(HttpRouter.add("*", "*", HttpServerResponse.empty({ status })))
      const error = yield* Effect.flip((yield* connect(protocol, url)).Read())
      expect(recognize(error, { currentTimeMillisUnsafe: Date.now })).toMatchObject({ ending })
    })
  )

  it.live("no server is a failure that cannot hide an earlier attempt", () =>
    Effect.gen(function* () {
      const plain = yield* connect(protocol, `http://127.0.0.1:${yield* Effect.promise(freePort)}`)
      const judgement = recognize(yield* Effect.flip(plain.Write()), { currentTimeMillisUnsafe: Date.now })
      expect(judgement).toMatchObject({ ending: "failure", retry: true, applied: "seemsNone" })
    })
  )
})
