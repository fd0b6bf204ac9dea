import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { createServer, type ServerResponse } from "node:http"
import { createRequire } from "node:module"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { build } from "esbuild"
import { type TestContext, vi } from "vitest"
import type { Policy } from "../../src/index.ts"

const { default: binary, compatibilityDate } = createRequire(import.meta.url)("workerd")

/** Far longer than any limit in these tests, so only a call that hangs meets it. */
const NO_ANSWER_AFTER = 15_000

export const eventually = <A>(check: () => A | Promise<A>) =>
  vi.waitFor(check, { timeout: NO_ANSWER_AFTER, interval: 20 })

/** Answers `ok` and `down` at once. A request for any other path waits until the test calls `answer`. */
const startBackend = async ({ onTestFinished }: TestContext) => {
  const held = new Map<string, ServerResponse>()
  const server = createServer((request, response) => {
    const path = request.url!.slice(1)
    if (path === "ok" || path === "down") response.writeHead(path === "ok" ? 200 : 503).end(path)
    else held.set(path, response)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const askedFor = (path: string) => eventually(() => held.get(path) ?? Promise.reject(new Error(`no ${path} came`)))
  const answer = async (path: string) => void (await askedFor(path)).end(path)
  return { port: (server.address() as AddressInfo).port, askedFor, answer }
}

const configuration = (backendPort: number) => `
  using Workerd = import "/workerd/workerd.capnp";
  const config :Workerd.Config = (
    sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "worker")],
    services = [
      (name = "backend", external = (address = "127.0.0.1:${backendPort}", http = ())),
      (name = "worker", worker = (
        modules = [(name = "worker.js", esModule = embed "worker.js")],
        compatibilityDate = "${compatibilityDate}",
        globalOutbound = "backend"
      ))
    ]
  );`

/** Serves the worker with this policy until the test ends. All that it fetches goes to a backend on loopback. */
export const startWorker = async (context: TestContext, options: Policy.Options, file = "worker.ts") => {
  const backend = await startBackend(context)
  const folder = mkdtempSync(join(tmpdir(), "workerd-"))
  context.onTestFinished(() => rmSync(folder, { recursive: true }))
  writeFileSync(join(folder, "config.capnp"), configuration(backend.port))
  await build({
    entryPoints: [join(import.meta.dirname, file)],
    outfile: join(folder, "worker.js"),
    bundle: true,
    format: "esm",
    define: { OPTIONS: JSON.stringify(options) }
  })

  const workerd = spawn(binary, ["serve", join(folder, "config.capnp"), "--control-fd=1"])
  context.onTestFinished(() => void workerd.kill("SIGKILL"))
  workerd.stderr.on("data", (text) => console.error(String(text)))
  const [listening] = await once(createInterface(workerd.stdout), "line")
  const origin = `http://127.0.0.1:${JSON.parse(listening).port}`

  const get = (path: string, signal = AbortSignal.timeout(NO_ANSWER_AFTER)) =>
    fetch(origin + path, { signal })
      .then((response) => response.text())
      .catch(() => "no answer")
  const snapshot = async (): Promise<Policy.Snapshot> => JSON.parse(await get("/snapshot"))
  return { backend, get, snapshot }
}
