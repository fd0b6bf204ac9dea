// A throwaway redis-server on a free loopback port. The tests and the benchmark use it too.
import { type ChildProcess, spawn, spawnSync } from "node:child_process"
import { createSocket } from "node:dgram"
import { once } from "node:events"
import { createServer } from "node:net"
import { tmpdir } from "node:os"

export const hasRedisServer = (): boolean => spawnSync("redis-server", ["--version"]).status === 0

// A port must stay free while its server is down. So these lie below the ones that the system hands out for
// port 0, and none is used twice. A process holds the UDP port of the same number, so that no other chooses it.
let nextPort = 12_000 + (process.pid % 400) * 50

export const freePort = async (): Promise<number> => {
  const port = nextPort++
  const [claim, probe] = [createSocket("udp4").unref(), createServer()]
  try {
    await once(claim.bind(port, "127.0.0.1"), "listening")
    await once(probe.listen(port, "127.0.0.1"), "listening")
  } catch (error) {
    claim.close()
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return freePort()
    throw error
  }
  await once(probe.close(), "close")
  return port
}

export class RedisServer {
  readonly port: number
  readonly url: string
  private process: ChildProcess | undefined

  constructor(port: number) {
    this.port = port
    this.url = `redis://127.0.0.1:${port}`
  }

  /** It keeps nothing on disk, so it always starts empty. */
  start(...options: ReadonlyArray<string>): Promise<this> {
    return this.launch([...this.address(), "--save", "", ...options], "Ready to accept connections")
  }

  /** A sentinel rewrites its settings, so they must be in a file. */
  startSentinel(file: string): Promise<this> {
    return this.launch([file, "--sentinel", ...this.address()], "+monitor")
  }

  private address(): ReadonlyArray<string> {
    return ["--bind", "127.0.0.1", "--port", String(this.port)]
  }

  private launch(args: ReadonlyArray<string>, readyLine: string): Promise<this> {
    const server = (this.process = spawn("redis-server", args, { cwd: tmpdir(), stdio: ["ignore", "pipe", "inherit"] }))
    return new Promise((resolve, reject) => {
      let log = ""
      server.stdout.setEncoding("utf8").on("data", (text: string) => {
        if ((log += text).includes(readyLine)) resolve(this)
      })
      server.on("error", reject).on("exit", () => reject(new Error(`redis-server did not start:\n${log}`)))
    })
  }

  signal(signal: NodeJS.Signals): void {
    this.process?.kill(signal)
  }

  async stop(): Promise<void> {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit")
  }
}
