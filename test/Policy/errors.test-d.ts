import { Schema } from "effect"
import { type BulkheadFull, type CircuitOpen, KeyedPolicy, Policy, type Timeout } from "../../src/index.ts"
import { WorkerBulkhead } from "../../src/node/index.ts"
import { expectTypeOf, it } from "vitest"

class Stack extends Policy.Service<Stack>()("stack", { circuitBreaker: {}, timeout: 1000 }) {}
class Hosts extends KeyedPolicy.Service<Hosts>()("hosts", { timeout: 1000 }) {}
class Text extends WorkerBulkhead.Service<Text>()("text", {
  tasks: { words: { input: Schema.String, output: Schema.Int } },
  module: new URL("file:///worker.js"),
  timeout: 1000
}) {}

it("Policy.Errors takes sections, a policy or a service", () => {
  expectTypeOf<Policy.Errors<"circuitBreaker?" | "retry">>().toEqualTypeOf<CircuitOpen>()
  expectTypeOf<Policy.Errors<Policy.Policy<"timeout" | "bulkhead">>>().toEqualTypeOf<Timeout | BulkheadFull>()
  expectTypeOf<Policy.Errors<Stack>>().toEqualTypeOf<Timeout | CircuitOpen>()
  expectTypeOf<Policy.Errors<typeof Stack>>().toEqualTypeOf<Timeout | CircuitOpen>()
  expectTypeOf<Policy.Errors<Hosts>>().toEqualTypeOf<Timeout | BulkheadFull>()
  expectTypeOf<Policy.Errors<Text>>().toEqualTypeOf<Timeout | BulkheadFull>()
})
