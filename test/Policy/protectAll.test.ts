import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { KeyedPolicy, Policy } from "../../src/index.ts"
import { idempotent, outcome, scripted, timed } from "../support.ts"

class Store {
  #items = ["a"]
  readonly count = Effect.sync(() => this.#items.length)
  get size() {
    return this.#items.length
  }
  get(index: number) {
    return Effect.sync(() => this.#items[index])
  }
  first() {
    return this.get(0)
  }
  add(item: string) {
    return Effect.sync(() => this.#items.push(item))
  }
  all() {
    return Stream.fromArray(this.#items)
  }
}

it.effect("protects the named methods, effects and streams of an instance, and leaves the rest working", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 1 } })
    const store = policy.protectAll(Object.freeze(new Store()) as Store, { get: {}, first: {}, count: {}, all: {} })
    yield* { ...store }.add("b")
    const results = [
      yield* store.get(1),
      yield* store.first(),
      yield* store.count,
      yield* Stream.runCollect(store.all())
    ]
    expect([...results, store.size]).toEqual(["b", "a", 2, ["a", "b"], 2])
    expect((yield* policy.snapshot).totals.attempts).toBe(4)
  })
)

it.effect("gives each method its own options", () =>
  Effect.gen(function* () {
    class Db extends Policy.Service<Db>()("db", { retry: {} }) {}
    const flaky = () => scripted<string, string, never>(Effect.fail("down"), Effect.succeed("ok")).call
    const db = Db.protectAll({ read: flaky, write: flaky }, { read: idempotent, write: { idempotent: false } })
    const { result } = yield* timed(Effect.provide(Effect.all([outcome(db.read()), outcome(db.write())]), Db.layer))
    expect(result).toEqual(["ok", "down"])
  })
)

it.effect("takes options from the arguments, for one key", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("p", { rateLimit: { limit: 10, maxCost: 5 } })
    const store = policy.protectAll("key", new Store(), { add: (item) => ({ cost: item.length }) })
    expect(yield* Effect.forEach(["four", "two", "1"], (item) => outcome(store.add(item)))).toEqual([
      2,
      "RateLimited",
      3
    ])
  })
)

it.effect("names a member that is missing, or is no effect", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", {})
    expect(() => policy.protectAll(new Store(), { gte: {} } as never)).toThrow('expected "gte" to be, or to return')
  })
)
