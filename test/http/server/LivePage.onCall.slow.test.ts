// The page in a browser, as someone on call meets it. The service's clock is virtual, and the browser's is real.
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Scope } from "effect"
import type { Browser, BrowserContextOptions, Page } from "playwright-core"
import { freePort } from "../../../examples/fleet/RedisServer.ts"
import { LivePage } from "../../../src/http/index.ts"
import { Balancer, Health, KeyedPolicy, Policy, Tenant } from "../../../src/index.ts"
import { watchingDoor } from "../../../src/internal/health/shedding.ts"
import { lacksChromium, launchChromium } from "../../chromium.ts"
import { advance, start } from "../../support.ts"
import { lacksNginx, nginxBefore } from "../nginx.ts"
import { serve } from "../serving.ts"

const token = "a-token-of-some-length"
const breaker = { circuitBreaker: { window: { calls: 2 }, openFor: "1 hour" } } as const
const atOnce = { circuitBreaker: { window: { calls: 1 }, openFor: "1 hour" } } as const
const down = Effect.fail({ _tag: "Down" })
const hour = { state: "Open", for: "1 hour" } as const

let browser: Browser

const visit = Effect.fnUntraced(function* (url: string, device: BrowserContextOptions = {}) {
  const page = yield* Effect.acquireRelease(
    Effect.promise(() => browser.newPage(device)),
    (page) => Effect.promise(() => page.close())
  )
  yield* Effect.promise(() => page.goto(url))
  return page
})

const open = Effect.fnUntraced(function* (policies: ReadonlyArray<Policy.Any>, device?: BrowserContextOptions) {
  return yield* visit(`${yield* serve(LivePage.layer({ policies, token }))}/resilience#token=${token}`, device)
})

/** Waits until an element that the selector finds holds the text. */
const sees = (page: Page, selector: string, hasText: string | RegExp = "") =>
  Effect.promise(() => page.locator(selector, { hasText }).first().waitFor())

const press = (page: Page, name: string) =>
  Effect.promise(() => page.getByRole("button", { name, exact: true }).click())

/** Sends an order, and waits for its answer. Until then the dialog is open, and takes all that is typed. */
const confirm = (page: Page, verb: string) =>
  Effect.andThen(
    press(page, verb),
    Effect.promise(() => page.locator("dialog").waitFor({ state: "hidden" }))
  )

const type = (page: Page, selector: string, text: string) => Effect.promise(() => page.fill(selector, text))

const textsOf = (page: Page, selector: string) => Effect.promise(() => page.locator(selector).allTextContents())

const row = (name: string) => `.row[data-id="${name}"]`

/** Ten calls a second. */
const traffic = Effect.fnUntraced(function* (seconds: number, call: Effect.Effect<unknown, unknown>) {
  for (let made = 0; made < seconds * 10; made++) yield* Effect.andThen(start(Effect.ignore(call)), advance(100))
})

/** Fails two attempts in five. */
const flaky = () => {
  let attempts = 0
  return Effect.suspend(() => ([0, 2].includes(attempts++ % 5) ? down : Effect.void))
}

describe.skipIf(lacksChromium)("the live page", { timeout: 120_000 }, () => {
  beforeAll(async () => void (browser = await launchChromium()), 120_000)
  afterAll(() => browser.close(), 120_000)

  it.effect("shows the share of attempts that fail, though retries hide them", () =>
    Effect.gen(function* () {
      const retry = { maxAttempts: 5, backoff: { base: 1, max: 1 }, budget: false } as const
      const db = yield* Policy.make("db", { retry })
      const search = yield* Balancer.make("search", { retry }, { endpoints: ["a", "b"] })
      const page = yield* open([db, search])
      const [inDb, inA] = [flaky(), flaky()]
      const call = { idempotent: true }
      const calls = [db.protect(inDb, call), search.protect((replica) => (replica === "a" ? inA : Effect.void), call)]
      // The balancer soon tries the bad replica only every few seconds, and a finding takes five failures.
      yield* traffic(60, Effect.all(calls))
      expect([(yield* db.snapshot).totals.calls.failure, (yield* search.snapshot).totals.calls.failure]).toEqual([0, 0])
      yield* sees(page, row("db"), /Degraded\d+ of \d+ attempts \((39|40|41)%\) failed/)
      yield* sees(page, row("search / a"), /attempts \(\d+%\) failed/)
      yield* sees(page, `${row("search / b")} .badge.green`)
    })
  )

  it.effect("names the key or replica and the cause in the banner, and is red once every replica is down", () =>
    Effect.gen(function* () {
      const hosts = yield* KeyedPolicy.make("hosts", breaker)
      const search = yield* Balancer.make("search", atOnce, { endpoints: ["a", "b"] })
      const page = yield* open([hosts, search])
      yield* traffic(
        5,
        search.protect((name) => (name === "a" ? down : Effect.void))
      )
      yield* sees(page, "#summary .banner.amber", /search \/ a: the circuit is open.*"Down"/)
      yield* Effect.replicateEffect(Effect.ignore(search.protect(() => down)), 4)
      yield* sees(page, "#summary .banner.red", "search: all 2 endpoints have an open circuit")
      yield* sees(page, `${row("search")} .badge.red`)
      yield* Effect.replicateEffect(Effect.ignore(hosts.protect("acme", down)), 2)
      yield* sees(page, "#summary", /hosts \/ acme: the circuit is open.*"Down"/)
    })
  )

  it.effect("says in the banner that requests are shed for want of CPU, until they no longer are", () =>
    Effect.gen(function* () {
      const door = yield* watchingDoor({ tryEnter: () => true, wait: () => Effect.succeed(false) })
      const page = yield* open([yield* Policy.make("db", breaker)])
      const enter = Effect.sync(() => door.tryEnter())
      yield* traffic(11, Effect.andThen(enter, door.wait(0, { id: "anyone", weight: 1 })))
      const line = /Trouble in this instanceEventLoop: \d+ of \d+ requests \(50%\) were shed for want of CPU/
      yield* sees(page, "#summary .banner.red", line)
      yield* traffic(21, enter)
      yield* sees(page, "#summary", "All is well")
    })
  )

  it.effect("says in the banner why the instance is not ready", () =>
    Effect.gen(function* () {
      const health = yield* Health.make({ checks: { disk: Effect.fail(new Error("<b>full")) } })
      const page = yield* Effect.provideService(open([]), Health.Health, health)
      yield* sees(page, "#summary .banner.red", "Trouble in this instancedisk: <b>full")
      yield* health.drain
      yield* sees(page, "#summary li.blue", "This instance: shutting down")
    })
  )

  it.effect("finds, forces and resets any of many keys and replicas", () =>
    Effect.gen(function* () {
      const endpoints = Array.from({ length: 80 }, (_, index) => `r${index}`)
      const hosts = yield* KeyedPolicy.make("hosts", breaker)
      const search = yield* Balancer.make("search", breaker, { endpoints })
      const page = yield* open([hosts, search])
      for (let call = 0; call < 160; call++) yield* Effect.ignore(hosts.protect(`bad ${call % 80}`, down))
      yield* hosts.protect("quiet", Effect.void)
      yield* advance(5000)
      for (const [policy, part] of [
        ["search", "r79"],
        ["hosts", "quiet"]
      ] as const) {
        yield* type(page, "#find", part.toUpperCase())
        yield* sees(page, row(policy), "Found: 1.")
        expect(yield* textsOf(page, "h3")).toEqual([part])
        yield* press(page, `Force ${policy} / ${part}`)
        yield* confirm(page, "Force")
        yield* type(page, "#find", "")
        yield* sees(page, row("search / r0"))
        yield* sees(page, row(`${policy} / ${part}`), "Forced open")
        yield* press(page, `Reset ${policy} / ${part}`)
        yield* confirm(page, "Reset")
        yield* sees(page, ".events li", `${policy} / ${part}Reset`)
      }
      expect((yield* hosts.snapshot).keys.forced).toEqual([])
    })
  )

  it.effect("trims a key, and warns of one that does not exist", () =>
    Effect.gen(function* () {
      const hosts = yield* KeyedPolicy.make("hosts", breaker)
      const page = yield* open([hosts])
      yield* hosts.protect("acme", Effect.void)
      for (const key of ["acme ", "acne"]) {
        yield* press(page, "Force key of hosts")
        yield* type(page, "[name=key]", key)
        yield* confirm(page, "Force")
        yield* sees(page, row(`hosts / ${key.trim()}`), "Forced open")
      }
      expect(yield* textsOf(page, "#notes p")).toEqual([expect.stringContaining('had no key "acne"')])
      yield* press(page, "Dismiss")
      expect(yield* textsOf(page, "#notes p")).toEqual([])
    })
  )

  it.effect("sends an order once while the server is slow, and keeps its answer out of the next dialog", () =>
    Effect.gen(function* () {
      const page = yield* open([yield* Policy.make("db", breaker), yield* Policy.make("cache", breaker)])
      const held: Array<(status: number) => Promise<void>> = []
      yield* Effect.promise(() =>
        page.route(
          "**/force",
          (route) => void held.push((status) => route.fulfill({ status, json: { message: "No." } }))
        )
      )
      for (const [sent, status] of [409, 202].entries()) {
        yield* press(page, "Force db")
        yield* press(page, "Force")
        yield* sees(page, "#confirm:disabled", "Sending")
        yield* Effect.promise(() => expect.poll(() => held, { timeout: 30_000 }).toHaveLength(sent + 1))
        yield* Effect.promise(() => page.press("[name=reason]", "Enter"))
        yield* press(page, "Close")
        yield* press(page, "Force cache")
        expect(held).toHaveLength(sent + 1)
        yield* Effect.promise(() => held[sent]!(status))
        yield* sees(page, "#notes", "Force db: No")
        expect(yield* textsOf(page, "dialog[open] :is(h2, #order-error, #confirm:enabled)")).toEqual([
          "Force cache",
          "",
          "Force"
        ])
        yield* press(page, "Cancel")
        yield* press(page, "Dismiss")
      }
    })
  )

  it.effect("shows nothing as healthy once the service stops, and after a restart says that its order is gone", () =>
    Effect.gen(function* () {
      const port = yield* Effect.promise(freePort)
      const launch = Effect.gen(function* () {
        const scope = yield* Scope.fork(yield* Effect.scope)
        const policies = yield* Scope.provide(Effect.all([Policy.make("db", breaker), Policy.make("cache", {})]), scope)
        const url = yield* Scope.provide(serve(LivePage.layer({ policies, token }), false, port), scope)
        return { db: policies[0], url, stop: Scope.close(scope, Exit.void) }
      })
      const { db, stop, url } = yield* launch
      const page = yield* visit(`${url}/resilience#token=${token}`)
      yield* sees(page, "#summary", "All is well")
      yield* db.circuit.force(hour)
      yield* sees(page, row("db"), "Forced open")
      yield* stop
      yield* sees(page, "#problem", "does not answer")
      expect(yield* textsOf(page, ".badge, .green, #summary *")).toEqual(["Unknown", "Unknown"])
      expect(yield* Effect.promise(() => page.title())).toBe("(?) Resilience")
      yield* advance(60_000)
      yield* launch
      yield* sees(page, "#notes", /The service restarted at .* The order on db is gone/)
      yield* sees(page, "#summary", "All is well")
    })
  )

  it.effect("says that it shows one worker of a cluster, and when another answers", () =>
    Effect.gen(function* () {
      const page = yield* open([yield* Policy.make("db", breaker)])
      let worker = 1
      yield* advance(1000)
      yield* Effect.promise(() =>
        page.route("**/state", async (route) =>
          route.fulfill({ json: { ...(await (await route.fetch()).json()), worker } })
        )
      )
      yield* sees(page, "#summary", "All is well on worker 1")
      yield* Effect.promise(() => page.evaluate(() => document.querySelector("#notes")!.replaceChildren()))
      worker = 2
      yield* sees(page, "#notes", "Another instance has answered")
      yield* press(page, "Force db")
      yield* sees(page, "#order-note", "one worker only")
      yield* Effect.promise(() => page.unrouteAll({ behavior: "ignoreErrors" }))
    })
  )

  it.effect("signs in by a link that is opened in a tab that already has the page", () =>
    Effect.gen(function* () {
      const url = `${yield* serve(LivePage.layer({ policies: [], token }))}/resilience`
      const page = yield* visit(url)
      yield* sees(page, "#sign-in")
      yield* Effect.promise(() => page.goto(`${url}#token=${token}`))
      yield* sees(page, "#summary", "All is well")
      expect(page.url()).toBe(url)
    })
  )

  it.effect("dates a failure that no call has followed, and clears it once calls succeed", () =>
    Effect.gen(function* () {
      const db = yield* Policy.make("db", {})
      const page = yield* open([db])
      yield* traffic(10.5, db.protect(down))
      yield* sees(page, row("db"), /the last error was "Down"calls/)
      yield* advance(60_000)
      yield* sees(page, row("db"), /the last error was "Down" \(1m ago\)/)
      yield* traffic(25, db.protect(Effect.void))
      yield* sees(page, "#summary", "All is well")
      expect(yield* textsOf(page, `${row("db")} li`)).toEqual([])
    })
  )

  it.effect("says that a policy only observes, what it would have done, and which tenants call most", () =>
    Effect.gen(function* () {
      const rateLimit = { limit: 5, per: "1 hour" } as const
      const db = yield* Policy.make("db", { rateLimit, observeOnly: true })
      const api = yield* Policy.make("api", { rateLimit })
      const page = yield* open([db, api])
      yield* Effect.replicateEffect(db.protect(Effect.void), 12)
      yield* Tenant.with(api.protect(Effect.void), "small")
      yield* Effect.replicateEffect(Effect.ignore(Tenant.with(api.protect(Effect.void), "<b>big")), 9)
      yield* advance(5000)
      yield* sees(page, row("db"), /Only observes.*of 12 calls it would have refused 7 and timed out 0/)
      const refused = (yield* api.snapshot).totals.refusals.RateLimited
      expect(yield* textsOf(page, ".tenants tbody")).toEqual(["<b>big9small1", `<b>big${refused}`])
    })
  )

  it.effect("has only targets that a finger can hit on a phone", () =>
    Effect.gen(function* () {
      const search = yield* Balancer.make("search", breaker, { endpoints: ["a", "b"] })
      yield* search.circuit.force("a", hour)
      const page = yield* open([search], { viewport: { width: 320, height: 640 }, hasTouch: true, isMobile: true })
      yield* press(page, "Force search / b")
      const sides = yield* Effect.promise(() =>
        page
          .locator(":is(a, button, input, select, summary):visible")
          .evaluateAll((targets) =>
            targets.map((target) => target.getBoundingClientRect()).map(({ height, width }) => Math.min(height, width))
          )
      )
      expect(sides).toHaveLength(12)
      expect(Math.min(...sides)).toBeGreaterThanOrEqual(44)
      expect(yield* Effect.promise(() => page.evaluate(() => document.documentElement.scrollWidth))).toBe(320)
    })
  )

  it.effect.skipIf(lacksNginx)("works behind nginx under another path, and takes its 502 for a lost service", () =>
    Effect.gen(function* () {
      const db = yield* Policy.make("db", breaker)
      const service = yield* Scope.fork(yield* Effect.scope)
      const port = yield* Effect.promise(freePort)
      yield* Scope.provide(serve(LivePage.layer({ policies: [db], token }), false, port), service)
      const location = "location /shop/ { proxy_pass http://app/; proxy_set_header Host $http_host; }"
      const page = yield* visit(`${yield* nginxBefore(port, location)}/shop/resilience#token=${token}`)
      yield* press(page, "Force db")
      yield* confirm(page, "Force")
      yield* sees(page, row("db"), "Forced open")
      expect((yield* db.snapshot).circuitBreaker.forced).toBe(true)
      yield* Scope.close(service, Exit.void)
      yield* sees(page, "#problem", "does not answer")
      yield* press(page, "Reset db")
      yield* press(page, "Reset")
      yield* sees(page, "#order-error", "may or may not have arrived")
    })
  )
})
