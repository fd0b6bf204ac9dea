import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { LivePage } from "../../../src/http/index.ts"
import { KeyedPolicy, Policy, Traffic } from "../../../src/index.ts"
import { after, timed } from "../../support.ts"
import { get, serve } from "../serving.ts"

const token = "a-token-for-these-tests"

const served = (record: boolean) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("pay & bill", { observeOnly: true })
    const policies = [policy, yield* KeyedPolicy.make("keyed", {})]
    const url = `${yield* serve(LivePage.layer({ policies, token, record }))}/resilience/`
    yield* timed(Effect.replicateEffect(policy.protect(after(200, Effect.void)), 100))
    return { url, ask: (path: string) => get(url + path, { authorization: `Bearer ${token}` }) }
  })

it.effect("gives a policy's recording and its advice, to those who have the token", () =>
  Effect.gen(function* () {
    const { ask, url } = yield* served(true)
    const { steps } = yield* Traffic.parse((yield* ask("recording?policy=pay+%26+bill")).body)
    expect(steps.reduce((sum, { calls }) => sum + calls, 0)).toBe(100)
    const { body } = yield* ask("advice?policy=pay%20%26%20bill")
    expect(body).toMatchObject({ _tag: "Advice", timeout: "300ms", measured: { p99Latency: "200ms" } })
    for (const route of ["recording", "advice"]) expect((yield* get(`${url}${route}?policy=keyed`)).status).toBe(401)
  })
)

it.effect("says what is missing", () =>
  Effect.gen(function* () {
    const { ask } = yield* served(false)
    for (const [path, status, words] of [
      ["recording", 400, '"pay & bill", "keyed"'],
      ["advice?policy=other", 404, '"pay & bill", "keyed"'],
      ["recording?policy=keyed", 404, "record: true"],
      ["advice?policy=keyed", 404, "no one rate"]
    ] as const) {
      expect(yield* ask(path)).toMatchObject({ status, body: { message: expect.stringContaining(words) } })
    }
  })
)
