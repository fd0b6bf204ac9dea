// Runs `npm start`'s program as a user would, in real time.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync, rmSync } from "node:fs"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { expect, it, onTestFailed, onTestFinished } from "vitest"

const root = join(import.meta.dirname, "../..")
const pages = ["hang", "partial-failure", "sick-replica", "chain", "noisy-customer"].map((id) =>
  join(root, `reports/checkout-${id}.html`)
)

const runDemo = async () => {
  for (const page of pages) rmSync(page, { force: true })
  const demo = spawn(process.execPath, ["--import", "tsx", "examples/checkout/main.ts"], {
    cwd: root,
    env: { ...process.env, PORT: undefined, NO_COLOR: "1" },
    stdio: ["ignore", "pipe", "inherit"]
  })
  onTestFinished(() => void demo.kill())
  const exit = once(demo, "exit")
  let output = ""
  const read = (path: string) =>
    fetch(new URL(path, output.match(/metrics are at (.*)$/m)![1])).then((response) => response.text(), String)

  let duringHang: Array<string> = []
  for await (const line of createInterface({ input: demo.stdout })) {
    output += `${line}\n`
    // By the first trials, the circuit is no longer closed and fallbacks have been served.
    if (duringHang.length === 0 && line.includes("Open -> HalfOpen")) {
      duringHang = await Promise.all([read("/metrics"), read("/readyz")])
    }
  }
  expect(await exit, output).toEqual([0, null])
  return { output, duringHang }
}

/** One incident's part of the output, and the two figures in a row of its table. */
const incidentIn = (output: string, number: number) => {
  const text = output.split(/^(?:\d\. |In short)/m)[number]!
  const row = (label: string) => {
    const [, unprotected, guarded] = text.match(new RegExp(`^ +${label}.*? +(\\d+)%? +(\\d+)%?$`, "m"))!
    return { unprotected: Number(unprotected), guarded: Number(guarded) }
  }
  return { text, row }
}

it("keeps checkouts going through five incidents, and repeats no payment", { timeout: 400_000 }, async () => {
  // A run that the machine held up measures the machine. Only such a run is repeated, whatever its figures.
  let run = await runDemo()
  for (let again = 0; again < 2 && run.output.includes("The machine is busy"); again++) run = await runDemo()
  const { duringHang, output } = run
  onTestFailed(() => console.log(output))
  const [hang, partial, replica, chain, noisy] = [1, 2, 3, 4, 5].map((number) => incidentIn(output, number))

  expect(hang.row("Succeeded").guarded).toBeGreaterThanOrEqual(99)
  expect(hang.row("Succeeded").unprotected).toBeLessThan(50)
  // Of the 160 checkouts in the trouble.
  expect(hang.row("Got popular items").guarded).toBeGreaterThan(128)
  expect(hang.row("Requests sent").guarded).toBeLessThan(80)
  expect(hang.text).toMatch(/"recommendations": Closed -> Open.*"recommendations": (Half)?Open -> Closed/s)
  expect(duringHang[0]).toMatch(/^resilience_fallbacks_total\{policy="recommendations"\} [1-9]/m)
  expect(duringHang[1]).toBe('{"status":"degraded"}')

  expect(partial.row("Succeeded").guarded).toBeGreaterThanOrEqual(88)
  expect(partial.row("Succeeded").unprotected).toBeLessThan(70)
  expect(partial.text).not.toContain('"inventory": Closed -> Open')

  expect(replica.row("Succeeded").guarded).toBeGreaterThanOrEqual(93)
  expect(replica.row("Succeeded").unprotected).toBeLessThan(72)

  expect(replica.text).toMatch(/"west" of "payments" is resting.*"west" of "payments" is being brought back/s)

  // A quarter of the orders need the service that hangs.
  expect(chain.row("Succeeded").guarded).toBeGreaterThanOrEqual(72)
  expect(chain.row("Succeeded").unprotected).toBeLessThan(65)
  expect(chain.row("Requests sent").unprotected).toBeGreaterThan(1.5 * chain.row("Requests sent").guarded)

  expect(noisy.row("Succeeded").guarded).toBeGreaterThanOrEqual(95)
  expect(noisy.row("Succeeded").unprotected).toBeLessThan(75)

  for (const { row } of [hang, partial, replica]) {
    expect(row("Customers charged twice")).toEqual({ unprotected: 0, guarded: 0 })
  }
  for (const { row } of [hang, partial, replica, chain, noisy]) {
    expect(Math.abs(row("Succeeded").guarded - row("as the simulator").guarded)).toBeLessThanOrEqual(5)
  }
  for (const page of pages) expect(readFileSync(page, "utf8")).toContain("Unprotected")
  expect(readFileSync(pages[2]!, "utf8")).toContain("share of the requests")
})

it("stays up with --live, and its page follows the checkouts", { timeout: 120_000 }, async () => {
  const demo = spawn(process.execPath, ["--import", "tsx", "examples/checkout/main.ts", "--live"], {
    cwd: root,
    env: { ...process.env, PORT: undefined },
    stdio: ["ignore", "pipe", "inherit"]
  })
  onTestFinished(() => void demo.kill())
  const [line] = await once(createInterface({ input: demo.stdout }), "line")
  const [, url, token] = /(http.*)#token=(.*)/.exec(line)!
  const withTraffic = async () => {
    const response = await fetch(`${url}/state`, { headers: { authorization: `Bearer ${token}` } })
    const { policies } = await response.json()
    return policies.filter(({ history }) => history.some(({ calls }) => calls > 0)).map(({ name }) => name)
  }
  await expect
    .poll(withTraffic, { interval: 500, timeout: 60_000 })
    .toEqual(["checkout", "inventory", "payments", "recommendations", "carriers"])
})
