/** Carries out the body of a `POST force` or `POST reset`. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import type { BulkheadFull, InvalidOptions } from "../../../Errors.ts"
import {
  clusterWorker,
  type Core,
  decode,
  leaf,
  LONGEST_KEY,
  optional,
  show,
  stateOf,
  Struct,
  Text,
  Unknown
} from "../../../internal/kit.ts"
import type * as KeyedPolicy from "../../../KeyedPolicy.ts"
import type * as Policy from "../../../Policy.ts"
import { invalid } from "./options.ts"

export type Action = "force" | "reset"

const Key = leaf<string>(
  { kind: "code" },
  `1 to ${LONGEST_KEY} characters`,
  (input) => typeof input === "string" && input.length > 0 && input.length <= LONGEST_KEY
)

/** The circuit checks the order itself. */
const BodySchema = Struct({
  policy: Text,
  key: optional(Key),
  state: optional(Unknown),
  for: optional(Unknown),
  reason: optional(Unknown)
})

/** Two seconds in all, which is well within the time that the page waits for an answer. */
const POLLING = { schedule: Schedule.spaced(20), times: 100 }

const NOT_HEARD =
  "Only this instance has the order, since Redis has not answered. The others get it when Redis does, if this instance still runs."

const FOR_A_STRANGER = {
  force: "so check its spelling. The order holds for any call that comes with it.",
  reset: "so nothing was reset."
}

/** Gives a sentence for each way in which the order may do less than its giver expects. */
export const carryOut = Effect.fnUntraced(function* (
  policies: ReadonlyArray<Policy.Any>,
  action: Action,
  body: unknown
): Effect.fn.Return<ReadonlyArray<string>, InvalidOptions | BulkheadFull> {
  const decoded = decode(BodySchema, body)
  if (Result.isFailure(decoded)) {
    const { message, path } = decoded.failure[0]!
    return yield* invalid(path.join(".") || "body", message)
  }
  const { key: typed, policy: name, ...rest } = decoded.success
  const order = rest as Policy.Order
  const policy = policies.find((policy) => policy.name === name)
  if (policy === undefined) return yield* invalid("policy", `the page has no policy named ${show(name)}`)
  const circuit = "circuit" in policy ? policy.circuit : undefined
  if (circuit === undefined) return yield* invalid("policy", `${show(name)} has no circuit breaker`)
  const state = stateOf(policy)
  if (state.kind === "single") {
    if (typed !== undefined) return yield* invalid("key", `${show(name)} has no keys or replicas`)
    const only = circuit as Policy.Circuit
    yield* action === "force" ? only.force(order) : only.reset
    return state.fleet === undefined ? ifOneWorker() : yield* unlessFleetHears(state)
  }
  // Text that was pasted often has a space at its end. So may a real key.
  const key = typed === undefined || state.find(typed) ? typed : typed.trim()
  if (!key) return yield* invalid("key", `missing; ${show(name)} has a circuit for each key or replica`)
  const isStranger = state.find(key) === undefined
  // A balancer's circuits are called in the same way.
  const each = circuit as KeyedPolicy.Circuit
  yield* action === "force" ? each.force(key, order) : each.reset(key)
  return [...(isStranger ? [`${show(name)} had no key ${show(key)}, ${FOR_A_STRANGER[action]}`] : []), ...ifOneWorker()]
})

const ifOneWorker = (): ReadonlyArray<string> => {
  const worker = clusterWorker()
  return worker === undefined ? [] : [`Only worker ${worker} of this cluster has the order.`]
}

/** Redis may have gone a moment ago, so only its answer shows that the order has arrived. */
const unlessFleetHears = (core: Core): Effect.Effect<ReadonlyArray<string>> =>
  Effect.sync(() => core.fleet!).pipe(
    Effect.repeat({ while: ({ connected, hasUnsentOrder }) => connected && hasUnsentOrder === true, ...POLLING }),
    Effect.map(({ hasUnsentOrder }) => (hasUnsentOrder ? [NOT_HEARD] : []))
  )
