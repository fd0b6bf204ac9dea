// The program that opens docs/operating.md, run as a process and used as its page says.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished, vi } from "vitest"
import { freePort } from "../../examples/fleet/RedisServer.ts"

const root = join(import.meta.dirname, "../..")
const page = readFileSync(join(root, "docs/operating.md"), "utf8")
const block = (language: string) => new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s").exec(page)![1]!
const eventually = <A>(check: () => Promise<A>) => vi.waitFor(check, { timeout: 40_000, interval: 50 })

it("serves each route on its own port, follows its file, takes an order and drains", async () => {
  // Inside the project, so that its imports resolve.
  mkdirSync(join(root, "reports"), { recursive: true })
  const cwd = mkdtempSync(join(root, "reports", "operating-"))
  writeFileSync(join(cwd, "main.ts"), block("ts no-run"))
  writeFileSync(join(cwd, "resilience.yaml"), block("yaml"))
  const [open, internal, token] = [await freePort(), await freePort(), crypto.randomUUID()]
  const env = { ...process.env, HOST: "127.0.0.1", PORT: `${open}`, INTERNAL_PORT: `${internal}`, PAGE_TOKEN: token }
  const child = spawn(process.execPath, ["--import", "tsx", "main.ts"], {
    cwd,
    env,
    stdio: ["ignore", "ignore", "inherit"]
  })
  onTestFinished(() => {
    child.kill("SIGKILL")
    rmSync(cwd, { recursive: true })
  })
  const ask = (port: number, path: string, init?: RequestInit) => fetch(`http://127.0.0.1:${port}${path}`, init)
  const statuses = (port: number) =>
    Promise.all(["/readyz", "/healthz", "/metrics", "/resilience"].map(async (path) => (await ask(port, path)).status))
  const charge = async () => (await ask(open, "/charge", { method: "POST" })).status
  const report = async () => (await ask(internal, "/healthz")).json()
  const timeout = async () =>
    (await report()).policies.find(({ name }) => name === "payments").settings["timeout.duration"]

  await eventually(async () => expect(await charge()).toBe(200))
  expect(await statuses(open)).toEqual([200, 404, 404, 404])
  expect(await statuses(internal)).toEqual([404, 200, 200, 200])
  expect(await (await ask(internal, "/metrics")).text()).toMatch(/policy="payments".*outcome="success"} 1\n/)

  expect(await timeout()).toEqual({ value: "3s", source: "file", file: "resilience.yaml" })
  writeFileSync(join(cwd, "resilience.yaml"), "resilience: { payments: { timeout: 4s } }")
  await eventually(async () => expect((await timeout()).value).toBe("4s"))

  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" }
  const body = JSON.stringify({ policy: "payments", state: "Open", for: "1 hour" })
  await ask(internal, "/resilience/force", { method: "POST", headers, body })
  expect([await charge(), (await report()).status]).toEqual([503, "degraded"])

  const exited = once(child, "exit")
  child.kill("SIGTERM")
  await eventually(async () => expect(await statuses(open)).toEqual([503, 404, 404, 404]))
  expect(await statuses(internal)).toEqual([404, 503, 200, 200])
  await exited
}, 120_000)
