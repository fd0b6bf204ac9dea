// The report's page, in a real browser.
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { Incident, Report } from "../../../src/testing/index.ts"
import { lacksChromium, launchChromium } from "../../chromium.ts"
import { simulate } from "../support.ts"

const policy = { timeout: 95, circuitBreaker: { window: { calls: 10 }, openFor: 500 } }
const crash = { interval: 1000, phases: Incident.crash({ from: 2000, until: 4000 }) }
const pair = async () => [
  await simulate({ ...crash, name: "bare" }),
  await simulate({ ...crash, name: "guarded", policy })
]

let browser: Browser

const open = async (reports: Report.Reports, context: BrowserContextOptions = {}, options: Report.PageOptions = {}) => {
  const page = await browser.newPage({ offline: true, ...context })
  page.setDefaultTimeout(120_000)
  const trouble: Array<string> = []
  page.on("pageerror", (error) => trouble.push(error.message)).on("request", (request) => trouble.push(request.url()))
  onTestFinished(async () => {
    await page.close()
    expect(trouble).toEqual([])
  })
  await page.setContent(Report.toHtml(reports, options))
  return page
}

const row = (page: Page, title: string) => page.locator(".row", { hasText: title })
const texts = async (locator: Locator) =>
  (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim())
const times = async (page: Page) => [...new Set(await page.locator("time").allTextContents())]
const drawings = (page: Page) => page.locator("canvas").evaluateAll((all) => all.map((canvas) => canvas.toDataURL()))

/** Moves the mouse to a share of the first chart's width. */
const pointAt = async (page: Page, share: number) => {
  const area = page.locator(".pointer").first()
  await area.scrollIntoViewIfNeeded()
  const { width, x, y } = (await area.boundingBox())!
  await page.mouse.move(x + width * share, y + 60)
}

const drag = async (page: Page, from: number, to: number) => {
  await pointAt(page, from)
  await page.mouse.down()
  await pointAt(page, to)
  await page.mouse.up()
}

/** Where the incident's band lies in each chart, in percent of the drawing's width. */
const bands = (page: Page) =>
  page.locator("figure").evaluateAll((figures) => [
    ...new Set(
      figures.map((figure) => {
        const [band, drawing] = [".incident", ".u-under"].map((part) =>
          figure.querySelector(part)!.getBoundingClientRect()
        )
        return [band.left, band.right].map((x) => Math.round((100 * (x - drawing.left)) / drawing.width)).join(" to ")
      })
    )
  ])

describe.skipIf(lacksChromium)("the page", { timeout: 300_000 }, () => {
  beforeAll(async () => void (browser = await launchChromium()), 120_000)
  afterAll(() => browser.close(), 120_000)

  it("zooms every chart to a drag, and has three ways back", async () => {
    const page = await open(await pair())
    const whole = await drawings(page)
    expect(await bands(page)).toEqual(["20 to 40"])
    const ways = [
      () => page.getByRole("button", { name: "Show the whole run" }).click(),
      () => page.keyboard.press("Escape"),
      () => page.locator(".pointer").first().dblclick()
    ]
    for (const goBack of ways) {
      await drag(page, 0.45, 0.15)
      expect(await page.getByRole("status").innerText()).toBe("Showing 1 s to 5 s")
      expect(await bands(page)).toEqual(["25 to 75"])
      expect((await drawings(page)).filter((drawing, index) => drawing === whole[index])).toEqual([])
      await goBack()
      expect(await page.getByRole("status").isVisible()).toBe(false)
      expect(await drawings(page)).toEqual(whole)
    }
  })

  it("gives the time and the values of the interval under the pointer, to its very end", async () => {
    const page = await open(await pair())
    const first = page.locator(".legend").first().locator("li")
    const height = () => page.evaluate(() => document.body.scrollHeight)
    const before = await height()
    await pointAt(page, 0.19)
    expect([await times(page), await texts(first)]).toEqual([["1 s to 2 s"], ["succeeded 100", "DependencyError 0"]])
    await pointAt(page, 0.39)
    expect([await times(page), await texts(first)]).toEqual([
      ["3 s to 4 s, crash"],
      ["succeeded 0", "DependencyError 100"]
    ])
    expect(await page.locator(".lane b").innerText()).toMatch(/^Open/)
    expect(await height()).toBe(before)
    await drag(page, 0.25, 0.45)
    await pointAt(page, 0.9)
    expect(await times(page)).toEqual(["4 s to 5 s"])
    await page.mouse.move(0, 0)
    expect(await times(page)).toEqual([""])
  })

  it("is read and zoomed with the keyboard alone, or read with a tap", async () => {
    const page = await open(await pair(), { hasTouch: true })
    const after = async (...keys: Array<string>) => {
      for (const key of keys) await page.keyboard.press(key)
      return (await times(page)).join()
    }
    expect(await after("Tab")).toBe("0 s to 1 s")
    expect(await after("ArrowLeft", "ArrowRight", "ArrowRight")).toBe("2 s to 3 s, crash")
    expect(await after("Tab", "+")).toBe("2 s to 3 s, crash")
    expect(await page.locator("figure:focus").getAttribute("aria-label")).toMatch(/how they ended: guarded$/)
    expect(await after("End", "ArrowRight")).toBe("5 s to 6 s")
    expect(await page.getByRole("status").innerText()).toBe("Showing 1 s to 6 s")
    expect(await after("-", "End", "ArrowRight")).toBe("9 s to 10 s")
    await page
      .locator(".pointer")
      .first()
      .tap({ position: { x: 3, y: 30 } })
    expect(await times(page)).toEqual(["0 s to 1 s"])
  })

  it("heads each card with each incident's own figures, and names the narrowest band", async () => {
    const name = "a blink with a long name"
    const phases = [
      crash.phases,
      Incident.hang({ from: 6000, until: 7000 }),
      Incident.crash({ from: 9000, until: 9050, name })
    ]
    const page = await open(await simulate({ phases }), { viewport: { width: 400, height: 800 } })
    expect(await texts(page.locator("header section"))).toEqual([
      "crash 2 s to 4 s 0% succeeded 0 ms p99 1.00x load sent 0 ms to recover",
      "hang 6 s to 7 s 100% succeeded 990 ms p99 1.00x load sent 0 ms to recover",
      `${name} 9 s to 9.05 s 0% succeeded 0 ms p99 1.00x load sent 0 ms to recover`
    ])
    expect(await page.locator("header p").innerText()).toMatch(/^Whole run: 79.5% succeeded/)
    const wholeNames = await page.locator(".name span").evaluateAll((all) =>
      all
        .filter((name) => name.scrollWidth <= name.clientWidth)
        .filter(
          (name) => name.getBoundingClientRect().right <= name.closest(".track")!.getBoundingClientRect().right + 1
        )
        .map((name) => name.textContent)
    )
    expect(wholeNames).toEqual(Array.from({ length: 4 }, () => ["crash", "hang", name]).flat())
    await drag(page, 0.55, 0.75)
    expect(await texts(page.locator("figure").first().locator(".name:visible"))).toEqual(["hang"])
  })

  it("names every replica and every policy, and gives no two replicas one colour", async () => {
    const replicas = Array.from({ length: 25 }, (_, index) => ({ name: `server ${index}` }))
    const names = replicas.map(({ name }) => name)
    const page = await open([
      await simulate({ name: "balanced", policy, replicas }),
      await simulate({ name: "nested", policy: [policy, policy, policy, policy, policy] }),
      await simulate({ name: "two", policy, traffic: { rate: 10, instances: 2 } }),
      await simulate({ ...crash, name: "many", policy, traffic: { rate: 100, instances: 30 } }),
      await simulate({ name: "none" })
    ])
    expect(await texts(row(page, "How long").locator("figcaption"))).toEqual([
      "balanced",
      "nested",
      "two",
      "many",
      "none"
    ])
    expect(await texts(page.locator(".lane p"))).toEqual([
      ...names,
      ...[1, 2, 3, 4, 5].map((number) => `policy ${number}`),
      "policy, instance 1",
      "policy, instance 2",
      "policy, worst of 30 instances"
    ])
    const legend = row(page, "share of the requests").locator(".legend li")
    expect(await texts(legend)).toEqual(names)
    const colors = await legend.locator("i").evaluateAll((all) => all.map((swatch) => getComputedStyle(swatch).color))
    expect(new Set(colors).size).toBe(25)
  })

  it("shows traffic leaving a sick replica, and coming back", async () => {
    const replicas = [{ name: "a" }, { name: "b", phases: Incident.crash({ from: 2000, until: 6000 }) }]
    const page = await open(await simulate({ replicas, policy: { retry: {} }, duration: 20_000, interval: 1000 }))
    const shareAt = async (seconds: number) => {
      await pointAt(page, seconds / 20)
      return parseFloat(await row(page, "share of the requests").locator(".legend b").last().innerText())
    }
    expect(await shareAt(1.5)).toBe(50)
    expect(await shareAt(4.5)).toBeLessThan(3)
    expect(await times(page)).toEqual(["4 s to 5 s, crash at b"])
    expect(await shareAt(19.5)).toBe(50)
  })

  it("charts each kind of call, each tenant and each service", async () => {
    const page = await open(
      await simulate({
        interval: 1000,
        traffic: { rate: 100, arrivals: "steady", tenant: "__proto__" },
        kinds: [{ name: "bad", rate: 10, errorPercent: 100, tenant: "acme" }],
        dependency: { name: "front", latency: 1, calls: [{ service: "back", percent: 50, policy }] },
        services: [{ name: "back", latency: 1 }]
      })
    )
    await pointAt(page, 0.55)
    const legend = (title: string) => texts(row(page, title).locator(".legend li"))
    expect(await legend("succeeded, by kind")).toEqual(["bad 0%", "usual 100%"])
    expect(await legend("succeeded, by tenant")).toEqual(["__proto__ 100%", "acme 0%"])
    expect(await legend("Successes a second, by tenant")).toEqual(["__proto__ 100"])
    expect(await legend("a second at each service")).toEqual(["front 110", "back 55"])
    expect(await texts(page.locator(".lane p"))).toEqual(["to back: from front Closed"])
  })

  it("prints whole charts, legends and set-up on a sheet's width, dark on white", async () => {
    const phases = Incident.flapping({ from: 0, until: 9000, down: 100, up: 200 })
    const reports = [await simulate({ phases }), await simulate({ phases, policy })]
    const page = await open(reports, { colorScheme: "dark", viewport: { width: 1700, height: 900 } })
    // This listener runs after the page's own, and so sees what goes to the printer.
    await page.evaluate(() =>
      addEventListener("beforeprint", () => {
        const sticksOut = (part: Element) =>
          part.getBoundingClientRect().right >
          (part.closest("figure") ?? document.body).getBoundingClientRect().right + 1
        const parts = [...document.querySelectorAll("canvas, .legend li, figure, table")]
        const folded = document.querySelectorAll("details:not([open])").length
        const { color, width } = getComputedStyle(document.body)
        Object.assign(window, { printed: { clipped: parts.filter(sticksOut).length, color, folded, width } })
      })
    )
    const onScreen = await drawings(page)
    expect((await page.pdf({ format: "A4" })).length).toBeGreaterThan(50_000)
    expect(await page.evaluate("printed")).toEqual({ clipped: 0, color: "rgb(17, 24, 39)", folded: 0, width: "700px" })
    expect(await page.locator("details:not([open])").count()).toBe(3)
    await expect.poll(() => drawings(page), { timeout: 60_000 }).toEqual(onScreen)
  })

  it("shows warnings, fits a phone, and shows names as text", async () => {
    const name = `</script><img src=x>"'&amp;`
    const guarded = await simulate({
      name,
      policy,
      traffic: { rate: 50, tenant: name },
      kinds: [{ name, rate: 5 }],
      phases: Incident.crash({ from: 2000, until: 4000, name }),
      dependency: { latency: 5, error: { _tag: name }, calls: [{ service: name, policy }] },
      services: [{ name, latency: 1, replicas: [{ name }] }]
    })
    const reports = [await simulate({ traffic: { rate: 0 } }), { ...guarded, warnings: [name] }]
    const page = await open(reports, {}, { title: name, description: name })
    expect(await page.title()).toBe(name)
    expect(await page.locator("h2").allTextContents()).toEqual(["policy", name])
    expect(await page.locator(".warning").innerText()).toBe(`Warning: ${name}: ${name}`)
    expect(await page.locator(".legend span").allTextContents()).toContain(name)
    await pointAt(page, 0.25)
    expect(await page.locator("img").count()).toBe(0)
    await page.setViewportSize({ width: 360, height: 740 })
    await page.waitForFunction(() => document.querySelector(".uplot")!.clientWidth < 360)
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360)
  })
})
