// Effect's in-memory client and server, in virtual time.
import { expect, it } from "@effect/vitest"
import { Cause, Duration, Effect, Exit, Fiber, Layer, Stream } from "effect"
import { Rpc, RpcTest } from "effect/rpc"
import { Balancer, Deadline, KeyedPolicy, Policy, Priority, Tenant } from "../../src/index.ts"
import { CurrentDoor } from "../../src/internal/model/Door.ts"
import { ResilientRpc, ServerRefused } from "../../src/rpc/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"
import { advance, after, idempotent, outcome, scripted, start, timed } from "../support.ts"
import { Api, handlers, NotFound } from "./support.ts"

const inMemory = (own: Record<string, () => unknown>, guard = ResilientRpc.layer()) =>
  Effect.flatMap(Layer.build(Layer.merge(handlers(own), guard)), (context) =>
    Effect.provideContext(RpcTest.makeClient(Api), context)
  )

class Requests extends Policy.Service<Requests>()("requests", { bulkhead: { maxConcurrent: 1 } }) {}

const millisLeft = Effect.map(Deadline.remaining, Duration.toMillis)

it.effect("only an idempotent procedure is retried or hedged", () =>
  Effect.gen(function* () {
    const [reads, writes] = [scripted(Effect.never), scripted(Effect.never)]
    const policy = yield* Policy.make("remote", { retry: { maxAttempts: 2 }, hedge: { after: 10 }, timeout: 100 })
    const plain = yield* inMemory({ Read: () => reads.call, Write: () => writes.call })
    const client = yield* ResilientRpc.protectClient(policy, Api, plain)
    yield* timed(client.Read())
    yield* timed(client.Write())
    expect([reads.starts.length, writes.starts.length]).toEqual([3, 1])
  })
)

it.effect("a write that the server refused is sent again, after the wait that it asked for", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("ingress", { rateLimit: { limit: 1, per: 5000 } })
    const plain = yield* inMemory({}, ResilientRpc.layer({ policy }))
    const client = yield* ResilientRpc.protectClient(yield* Policy.make("remote", { retry: {} }), Api, plain)
    yield* client.Write()
    const { result, took } = yield* timed(client.Write())
    expect(result).toBe("written")
    expect(took).toBeGreaterThanOrEqual(5000)
  })
)

it.effect("retries do not multiply along a chain", () =>
  Effect.gen(function* () {
    const hop = Effect.fnUntraced(function* (Read: () => unknown) {
      const policy = yield* Policy.make("remote", { retry: {} })
      return yield* ResilientRpc.protectClient(policy, Api, yield* inMemory({ Read }))
    })
    const { call, starts } = scripted(Deadline.within(Effect.never, 10))
    const first = yield* hop((yield* hop((yield* hop(() => call)).Read)).Read)
    expect([(yield* timed(first.Read())).result, starts.length]).toEqual(["ServerUnavailable", 3])
  })
)

it.effect("under any policy, a server's refusal does not hide an earlier timeout", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("remote", { retry: {}, timeout: 100 })
    const { call } = scripted(Effect.never, Effect.fail(new ServerRefused({ reason: "BulkheadFull" })))
    expect((yield* timed(policy.protect(call, idempotent))).result).toBe("Timeout")
  })
)

it.effect("under a deadline, the server is told the lower of it and the timeout", () =>
  Effect.gen(function* () {
    const plain = yield* inMemory({ Read: () => millisLeft, Write: () => millisLeft })
    const told: Array<unknown> = []
    const Read: typeof plain.Read = (_, options) => (told.push(options?.headers ?? {}), plain.Read(_, options))
    const policy = yield* Policy.make("remote", { timeout: 100 })
    const client = yield* ResilientRpc.protectClient(policy, Api, { ...plain, Read })
    yield* client.Read()
    yield* Deadline.within(client.Read(undefined, { headers: { own: "kept" } }), 50)
    yield* Deadline.within(client.Read(), 500)
    yield* Deadline.within(client.Read(undefined, { discard: true }), 50)
    expect(told).toEqual([{}, { own: "kept", "x-rpc-timeout-ms": "50" }, { "x-rpc-timeout-ms": "100" }, {}])
  })
)

it.effect.each([
  ["1000", {}, 1000],
  ["9999999999", {}, 300_000],
  ["1000", { maxDeadline: 10 }, 10],
  ["1000", { readDeadline: false }, Infinity],
  ["-5", {}, Infinity],
  ["soon", {}, Infinity],
  ["0", {}, "ServerUnavailable"]
] as const)("a deadline of %s with %o gives %s", ([header, options, expected]) =>
  Effect.gen(function* () {
    const plain = yield* inMemory({ Read: () => millisLeft }, ResilientRpc.layer(options))
    expect(yield* outcome(plain.Read(undefined, { headers: { "x-rpc-timeout-ms": header } }))).toBe(expected)
  })
)

it.effect("an unknown priority is ignored", () =>
  Effect.gen(function* () {
    const plain = yield* inMemory({ Read: () => Priority.current }, ResilientRpc.layer({ readPriority: true }))
    expect(yield* plain.Read(undefined, { headers: { "x-rpc-priority": "urgent" } })).toBe("normal")
  })
)

it.effect("a stream outlives the time limits of both policies", () =>
  Effect.gen(function* () {
    const limits = { deadline: 200, timeout: 100 }
    const Watch = () => Stream.mapEffect(Stream.rechunk(Stream.range(1, 10), 1), (n) => after(50, Effect.succeed(n)))
    const plain = yield* inMemory({ Watch }, ResilientRpc.layer({ policy: yield* Policy.make("ingress", limits) }))
    const client = yield* ResilientRpc.protectClient(yield* Policy.make("remote", limits), Api, plain)
    expect((yield* timed(Stream.runCount(client.Watch()))).result).toBe(10)
  })
)

it.effect("the server's policy never repeats a handler, and counts neither answers nor dependencies", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("ingress", { retry: {}, circuitBreaker: { window: { calls: 9 } }, timeout: 100 })
    const { call, starts } = scripted<unknown, unknown, never>(
      Effect.fail(new NotFound()),
      Deadline.within(Effect.never, 10),
      Effect.never
    )
    const plain = yield* inMemory({ Read: () => call }, ResilientRpc.layer({ policy }))
    const results = yield* Effect.forEach([1, 2, 3], () => Effect.map(timed(plain.Read(), 200), ({ result }) => result))
    expect(results).toEqual(["NotFound", "ServerUnavailable", "ServerUnavailable"])
    expect([starts.length, (yield* policy.snapshot).circuitBreaker.calls]).toEqual([3, 1])
  })
)

it.effect("the `classify` of the server's policy is asked about answers, and never about dependencies", () =>
  Effect.gen(function* () {
    const classify = () => "failure" as const
    const policy = yield* Policy.make("ingress", { circuitBreaker: { window: { calls: 9 } }, classify })
    const own = {
      Read: () => Deadline.within(Effect.never, 0),
      Write: () => Effect.fail(new NotFound())
    }
    const plain = yield* inMemory(own, ResilientRpc.layer({ policy }))
    const counted = Effect.map(policy.snapshot, ({ circuitBreaker }) => circuitBreaker.calls)
    expect([yield* outcome(plain.Read()), yield* counted]).toEqual(["ServerUnavailable", 0])
    expect([yield* outcome(plain.Write()), yield* counted]).toEqual(["NotFound", 1])
  })
)

it.effect.each([
  [{ "x-rpc-timeout-ms": "100" }, {}],
  [{}, { timeout: 100 }],
  [{}, { deadline: 100 }]
] as const)("an uninterruptible handler keeps its scope to its end, with %o under %o", ([headers, limit]) =>
  Effect.gen(function* () {
    const steps: Array<string> = []
    const note = (step: string) => Effect.sync(() => void steps.push(step))
    const write = Effect.andThen(
      Effect.addFinalizer(() => note("released")),
      after(5000, note("written"))
    )
    const guard = ResilientRpc.layer({ policy: yield* Policy.make("ingress", limit) })
    const plain = yield* inMemory({ Write: () => Rpc.uninterruptible(write) }, guard)
    const call = yield* start(outcome(plain.Write(undefined, { headers })))
    yield* advance(5000)
    expect([yield* Fiber.join(call), steps]).toEqual(["ServerUnavailable", ["written", "released"]])
  })
)

it.effect("an uninterruptible handler runs to its end under a time limit", () =>
  Effect.gen(function* () {
    let isDone = false
    const write = after(
      500,
      Effect.sync(() => (isDone = true))
    )
    const policy = yield* Policy.make("ingress", { timeout: 100 })
    const plain = yield* inMemory({ Write: () => Rpc.uninterruptible(write) }, ResilientRpc.layer({ policy }))
    yield* timed(plain.Write())
    expect(isDone).toBe(true)
  })
)

it.effect("keyed policies go by procedure, or by `key`", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("tenants", { bulkhead: { maxConcurrent: 1, maxQueue: 0 } })
    const guard = ResilientRpc.layer({ policy, key: ({ headers }) => headers.tenant ?? "none" })
    const plain = yield* inMemory({ Read: () => Effect.never }, guard)
    const each = yield* KeyedPolicy.make("procedures", { bulkhead: { maxConcurrent: 1, maxQueue: 0 } })
    const client = yield* ResilientRpc.protectClient(each, Api, plain)
    yield* start(client.Read())
    yield* advance(1)
    const calls = [client.Read(), client.Write(), client.Write(undefined, { headers: { tenant: "b" } })]
    expect(yield* Effect.forEach(calls, outcome)).toEqual(["BulkheadFull", "ServerRefused", "written"])
  })
)

it.effect("a balancer moves a read, a stream and a refused write to another server, and no other write", () =>
  Effect.gen(function* () {
    const hung = scripted(Effect.never)
    const refusing = ResilientRpc.layer({ policy: Requests }).pipe(Layer.provide(TestPolicy.full(Requests)))
    const second = yield* inMemory({ Watch: () => Stream.make(1) })
    const over = Effect.fnUntraced(function* (first: typeof second) {
      const endpoints = [first, second].map((endpoint, index) => ({ endpoint, name: `${index}`, tier: index + 1 }))
      return yield* ResilientRpc.protectClient(
        yield* Balancer.make("b", { retry: {}, timeout: 100 }, { endpoints }),
        Api
      )
    })
    const client = yield* over(
      yield* inMemory({ Read: () => hung.call, Write: () => hung.call, Watch: () => Stream.never })
    )
    expect((yield* timed(client.Read())).result).toBe("read")
    expect((yield* timed(client.Write())).result).toBe("Timeout")
    expect((yield* timed(Stream.runCollect(client.Watch()))).result).toEqual([1])
    expect((yield* timed((yield* over(yield* inMemory({}, refusing))).Write())).result).toBe("written")
  })
)

it.effect("a stream can be given longer between its elements than for its start", () =>
  Effect.gen(function* () {
    const plain = yield* inMemory({
      Watch: () => Stream.concat(Stream.make(1), Stream.fromEffect(after(5000, Effect.succeed(2))))
    })
    const policy = yield* Policy.make("remote", { timeout: 100 })
    const watch = (calls) =>
      Effect.flatMap(ResilientRpc.protectClient(policy, Api, plain, { calls }), (client) =>
        Stream.runCollect(client.Watch())
      )
    expect((yield* timed(watch({}))).result).toBe("Timeout")
    expect((yield* timed(watch({ Watch: { idleTimeout: "Infinity" } }))).result).toEqual([1, 2])
  })
)

it.effect("services, test layers and a procedure's own options apply", () =>
  Effect.gen(function* () {
    class Remote extends Policy.Service<Remote>()("remote", { circuitBreaker: {}, timeout: 100 }) {}
    const slow = () => after(500, Effect.succeed("late"))
    const plain = yield* inMemory({ Read: slow, Write: slow })
    const both = Effect.flatMap(
      ResilientRpc.protectClient(Remote, Api, plain, { calls: { Read: { timeout: "1 second" } } }),
      (client) => Effect.forEach([client.Read(), client.Write()], outcome)
    )
    expect((yield* timed(Effect.provide(both, Remote.layer))).result).toEqual(["late", "Timeout"])
    expect(yield* Effect.provide(both, TestPolicy.open(Remote))).toEqual(["CircuitOpen", "CircuitOpen"])

    const guard = Layer.provide(ResilientRpc.layer({ policy: Remote }), TestPolicy.open(Remote))
    expect(yield* outcome((yield* inMemory({}, guard)).Write())).toBe("ServerRefused")
  })
)

it.effect("bad options name their cause", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("remote", { timeout: 100 })
    const plain = yield* inMemory({})
    const key = () => "a"
    for (const [made, message] of [
      [
        ResilientRpc.protectClient(policy, Api, plain, { calls: { Raed: {} } } as never),
        "calls.Raed: the group has no"
      ],
      [ResilientRpc.protectClient(policy, Api, plain, { key } as never), "key: only a keyed policy"],
      [ResilientRpc.protectClient(policy, Api, {} as never), "client.Read: the client has no"],
      [Layer.build(ResilientRpc.layer({ key })), "key: there is no keyed policy"],
      [Layer.build(ResilientRpc.layer({ maxDeadline: -1 })), "maxDeadline: expected"]
    ] as const) {
      const exit = yield* Effect.exit<unknown, never, never>(made as never)
      expect(Exit.isFailure(exit) && String(Cause.squash(exit.cause))).toContain(message)
    }
  })
)

it.effect("a request's tenant reaches the door and the handler, and one that is shed is refused", () =>
  Effect.gen(function* () {
    const door = { tryEnter: () => false, wait: (_: number, { id }: Tenant.Tenant) => Effect.succeed(id !== "noisy") }
    const guard = ResilientRpc.layer({ tenant: ({ headers }) => headers.tenant })
    const Read = () => Effect.map(Tenant.current, (tenant) => tenant?.id.length ?? 0)
    const client = yield* inMemory({ Read }, Layer.provide(guard, Layer.succeed(CurrentDoor, door)))
    const from = (tenant: string) => client.Read(undefined, { headers: { tenant } })
    expect(yield* Effect.all([from("quiet"), from(""), client.Read()])).toEqual([5, 0, 0])
    expect(yield* Effect.flip(from("noisy"))).toMatchObject({ _tag: "ServerRefused", reason: "BulkheadFull" })
  })
)

it.effect("the search for a request's tenant ends at its deadline", () =>
  Effect.gen(function* () {
    const client = yield* inMemory({}, ResilientRpc.layer({ tenant: () => Effect.never }))
    const call = yield* start(Effect.flip(client.Read(undefined, { headers: { "x-rpc-timeout-ms": "100" } })))
    yield* advance(100)
    expect(yield* Fiber.join(call)).toMatchObject({ _tag: "ServerUnavailable", reason: "Timeout" })
  })
)

it.effect("a tenant that is not found within the deadline of the server's policy is none", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("ingress", { deadline: 100 })
    const client = yield* inMemory({}, ResilientRpc.layer({ policy, tenant: () => Effect.never }))
    const call = yield* start(client.Read())
    yield* advance(100)
    expect(call.pollUnsafe()).toEqual(Exit.succeed("read"))
  })
)

it.effect("a key that is empty or very long is not the server's error", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 1, per: "1 hour" } })
    const client = yield* inMemory({}, ResilientRpc.layer({ policy, key: ({ headers }) => headers.key! }))
    const write = (key: string) => outcome(client.Write(undefined, { headers: { key } }))
    const results = yield* Effect.forEach(["", "", "x".repeat(5000), "x".repeat(5000)], write)
    expect(results).toEqual(["written", "ServerRefused", "written", "ServerRefused"])
  })
)
