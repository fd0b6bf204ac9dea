// Orders given through the live page of one instance of a fleet.
import { HttpRouter } from "effect/http"
import { it, type TestContext } from "vitest"
import { LivePage } from "../../src/http/index.ts"
import { describeRedis, eventually, setUp, shortLease } from "./support.ts"

const launch = async (test: TestContext, tuning?: typeof shortLease) => {
  const { fleet, server } = await setUp(test)
  const [operator, ...others] = await fleet(3, { circuitBreaker: {} }, tuning)
  const page = LivePage.layer({ policies: [operator.policy], authorize: () => true })
  const { dispose, handler } = HttpRouter.toWebHandler(page, { disableLogger: true })
  test.onTestFinished(dispose)
  const post = async (route: string, order: object = { state: "Open", for: "1 hour", reason: "migration" }) => {
    const init = { method: "POST", headers: { "content-type": "application/json" } }
    const body = JSON.stringify({ policy: "db", ...order })
    const response = await handler(new Request(`http://localhost/resilience/${route}`, { ...init, body }))
    return `${response.status} ${await response.text()}`.trim()
  }
  const othersSay = (answer: string) =>
    eventually(() => test.expect(others.map(({ callNow }) => callNow())).toEqual([answer, answer]))
  return { operator, others, othersSay, post, server }
}

describeRedis("an order from the live page", () => {
  it("is in Redis by the time that it is answered 204, and reaches every instance", async (test) => {
    const { operator, others, othersSay, post } = await launch(test)
    test.expect(await post("force")).toBe("204")
    test.expect(operator.state().fleet).toEqual({ connected: true, instances: 3 })
    await othersSay("CircuitOpen")
    test.expect(others[0].state().circuitBreaker.order).toMatchObject({ reason: "migration" })
    test.expect(await post("reset", {})).toBe("204")
    await othersSay("ok")
  })

  it("is answered 202 while Redis is frozen, though the instance has not noticed, and arrives later", async (test) => {
    const { operator, othersSay, post, server } = await launch(test)
    server.signal("SIGSTOP")
    test.expect(await post("force")).toMatch(/^202 .*Only this instance has the order/)
    test.expect(operator.state()).toMatchObject({ circuitBreaker: { forced: true }, fleet: { hasUnsentOrder: true } })
    await othersSay("ok")
    server.signal("SIGCONT")
    await othersSay("CircuitOpen")
    await eventually(() => test.expect(operator.state().fleet!.hasUnsentOrder).toBeUndefined())
  })

  it("is answered 202 while Redis is down, and logged as lost if its instance stops first", async (test) => {
    const { operator, post, server } = await launch(test, shortLease)
    await server.stop()
    await eventually(() => test.expect(operator.connected()).toBe(false))
    test.expect(await post("force")).toMatch(/^202 /)
    await operator.leave()
    test
      .expect(operator.logs)
      .toContainEqual(test.expect.stringContaining("stopping with an order that has not reached"))
  })
})
