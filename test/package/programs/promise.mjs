import assert from "node:assert/strict"
import { setTimeout } from "node:timers/promises"
import { isUnavailable, Resilience } from "effect-resilience/promise"

const resilience = await Resilience.make({ stock: { retry: { backoff: { base: 1 } }, timeout: 500 } })
const { stock } = resilience.policies

let attempts = 0
const flaky = async () => (++attempts < 2 ? Promise.reject(new Error("reset")) : attempts)
assert.equal(await stock.run(flaky, { idempotent: true }), 2)
await assert.rejects(
  stock.run((signal) => setTimeout(5000, 1, { signal }), { idempotent: false }),
  isUnavailable
)
await resilience.close()
console.log("promise: ok")
