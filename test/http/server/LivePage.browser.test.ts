import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { LivePage } from "../../../src/http/index.ts"
import { KeyedPolicy, Policy } from "../../../src/index.ts"
import { lacksChromium, launchChromium } from "../../chromium.ts"
import { advance } from "../../support.ts"
import { serve } from "../serving.ts"

const token = "a-token-of-some-length"
const markup = `</script><img src=x>"'&amp;${"W".repeat(60)}`

const newPage = Effect.acquireRelease(Effect.promise(launchChromium), (browser) =>
  Effect.promise(() => browser.close())
).pipe(Effect.flatMap((browser) => Effect.promise(() => browser.newPage({ viewport: { width: 360, height: 740 } }))))

it.effect.skipIf(lacksChromium)(
  "works by keyboard on a phone, shows names as text, and says when it is out of date",
  () =>
    Effect.gen(function* () {
      const db = yield* Policy.make("db", { circuitBreaker: {} })
      const hosts = yield* KeyedPolicy.make(markup, { circuitBreaker: {} })
      const url = `${yield* serve(LivePage.layer({ policies: [db, hosts], token, title: markup }))}/resilience`
      yield* hosts.circuit.force(markup, { state: "Closed", for: "1 hour", reason: markup })
      yield* Effect.replicateEffect(db.protect(Effect.void), 20)
      yield* advance(5000)
      const page = yield* newPage
      const circuit = () => Effect.runSync(db.snapshot).circuitBreaker

      yield* Effect.promise(async () => {
        const trouble: Array<string> = []
        page.on("pageerror", (error) => trouble.push(error.message))
        page.on("request", (request) => request.url().startsWith(url) || trouble.push(request.url()))
        const focused = () => page.evaluate(() => document.activeElement!.ariaLabel)
        const enter = async (text: string) => {
          await page.keyboard.type(text)
          await page.keyboard.press("Enter")
        }
        // A refresh can show an order's effect before its answer closes the dialog, which holds the keyboard.
        const order = async (text: string) => {
          await enter(text)
          await page.locator("dialog").waitFor({ state: "hidden" })
        }
        const tab = async (times: number) => {
          while (times-- > 0) await page.keyboard.press("Tab")
        }

        await page.goto(url)
        await page.locator("[name=token]:focus").waitFor()
        await enter("wrong")
        await page.getByText("The token is missing or wrong.").waitFor()
        await enter(token)
        await page.getByText("Take note").waitFor()
        expect(await page.locator("h1, h3").allTextContents()).toEqual([markup, markup])
        expect(await page.locator("img").count()).toBe(0)
        expect(await page.locator("#policy-0 .value").allTextContents()).toEqual(["4", "0%", "0%", "0.1 ms", "0"])

        await tab(3)
        expect(await focused()).toBe("Force db")
        await enter("")
        await tab(2)
        await order("migration")
        await page.locator("#policy-0").getByText("Forced open", { exact: true }).waitFor()
        expect(circuit()).toMatchObject({ state: "Open", order: { reason: "migration", endsInMillis: 900_000 } })
        expect(await focused()).toBe("Force db")

        await tab(2)
        await enter("")
        await page.keyboard.press("Shift+Tab")
        await enter("")
        await tab(1)
        await order("")
        await page.locator("#policy-0").getByText("OK").waitFor()
        expect(circuit().forced).toBe(false)
        expect(await page.locator("details[open]").count()).toBe(1)
        expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360)

        await page.getByRole("button", { name: "Force key of" }).press("Enter")
        await order("healthy so far")
        await page.locator(".part", { hasText: "healthy so far" }).getByText("Forced open", { exact: true }).waitFor()

        const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)
        const light = await background()
        await page.emulateMedia({ colorScheme: "dark" })
        expect(await background()).not.toBe(light)

        await page.route("**/state", (route) => route.abort())
        await page.getByText("does not answer").waitFor()
        await page.unroute("**/state")
        await page.locator("#problem").waitFor({ state: "hidden" })
        expect(trouble).toEqual([])
      })
    }),
  180_000
)

it.effect.skipIf(lacksChromium)(
  "takes no order from a page on another port, even if everybody is authorized",
  () =>
    Effect.gen(function* () {
      const db = yield* Policy.make("db", { circuitBreaker: {} })
      const url = `${yield* serve(LivePage.layer({ policies: [db], authorize: () => true }))}/resilience`
      const elsewhere = yield* serve(HttpRouter.add("GET", "/", HttpServerResponse.html("<p>Another site")))
      const page = yield* newPage
      const forcesFrom = Effect.fnUntraced(function* (origin: string) {
        yield* Effect.promise(async () => {
          await page.goto(origin)
          await page.evaluate(async (url) => {
            const body = JSON.stringify({ policy: "db", state: "Open", for: "1 hour" })
            await fetch(url, { method: "POST", body, mode: "no-cors" })
            await fetch(url, { method: "POST", body, headers: { "content-type": "application/json" } }).catch(() => {})
          }, `${url}/force`)
        })
        return (yield* db.snapshot).circuitBreaker.forced
      })
      expect([yield* forcesFrom(elsewhere), yield* forcesFrom(url)]).toEqual([false, true])
    }),
  180_000
)
