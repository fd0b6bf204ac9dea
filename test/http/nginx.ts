import { Effect } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import type { AddressInfo, Server } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { vi } from "vitest"
import { freePort } from "../../examples/fleet/RedisServer.ts"
import { get } from "./serving.ts"

const NGINX = "/usr/sbin/nginx"

/** With CI set, a missing nginx fails the test instead. */
export const lacksNginx = !existsSync(NGINX) && !process.env.CI

export const listen = (server: Server) =>
  Effect.promise(async () => {
    await once(server.listen(0, "127.0.0.1"), "listening")
    return (server.address() as AddressInfo).port
  })

const KEEP_ALIVE = `location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; }`

/** Runs until the scope closes, and gives its URL. `locations` can pass requests to `http://app`. */
export const nginxBefore = (upstream: number, locations = KEEP_ALIVE) =>
  Effect.gen(function* () {
    const port = yield* Effect.promise(freePort)
    const folder = mkdtempSync(join(tmpdir(), "nginx-"))
    const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`)
    writeFileSync(
      join(folder, "nginx.conf"),
      `daemon off; master_process off; pid nginx.pid; events {}
      http {
        access_log off; ${paths.join(" ")}
        upstream app { server 127.0.0.1:${upstream}; keepalive 16; }
        server {
          listen 127.0.0.1:${port};
          ${locations}
        }
      }`
    )
    const nginx = spawn(NGINX, ["-p", folder, "-c", "nginx.conf", "-e", "stderr"], { stdio: "inherit" })
    const exited = once(nginx, "exit")
    yield* Effect.addFinalizer(() =>
      Effect.promise(async () => {
        nginx.kill()
        await exited
        rmSync(folder, { recursive: true })
      })
    )
    const url = `http://127.0.0.1:${port}`
    yield* Effect.promise(() => vi.waitFor(() => Effect.runPromise(get(`${url}/livez`)), 30_000))
    return url
  })
