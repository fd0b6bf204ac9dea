// A throwaway MariaDB server on a free loopback port, with an empty database called "test".
import { type ChildProcess, execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { tmpdir, userInfo } from "node:os"
import { delimiter, join } from "node:path"
import { promisify } from "node:util"
import { freePort } from "../../examples/fleet/RedisServer.ts"

const find = (program: string) =>
  [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"].map((folder) => join(folder, program)).find(existsSync)

export const hasMariaDb = find("mariadbd") !== undefined && find("mariadb-install-db") !== undefined

export class MariaDbServer {
  /** What `MysqlClient` needs to connect. */
  readonly config: { host: string; port: number; username: string; database: string }
  private readonly folder = mkdtempSync(join(tmpdir(), "mariadb-"))
  private readonly flags = [
    "--no-defaults",
    `--datadir=${this.folder}`,
    `--user=${userInfo().username}`,
    "--innodb-log-file-size=8M",
    "--innodb-buffer-pool-size=16M",
    "--innodb-flush-log-at-trx-commit=0",
    "--skip-name-resolve"
  ]
  private process: ChildProcess | undefined

  private constructor(port: number) {
    this.config = { host: "127.0.0.1", port, username: "root", database: "test" }
  }

  static async create() {
    const server = new MariaDbServer(await freePort())
    const flags = [...server.flags, "--auth-root-authentication-method=normal", "--skip-test-db"]
    await promisify(execFile)(find("mariadb-install-db")!, flags)
    mkdirSync(join(server.folder, "test"))
    await server.start()
    return server
  }

  start(): Promise<void> {
    const { host, port } = this.config
    const address = [`--bind-address=${host}`, `--port=${port}`, `--socket=${join(this.folder, "socket")}`]
    const server = spawn(find("mariadbd")!, [...this.flags, ...address])
    this.process = server
    return new Promise((resolve, reject) => {
      let log = ""
      server.stderr.setEncoding("utf8").on("data", (text) => (log += text).includes("ready for conn") && resolve())
      server.on("error", reject).on("exit", () => reject(new Error(`MariaDB did not start:\n${log}`)))
    })
  }

  async stop() {
    if (this.process?.kill("SIGTERM")) await once(this.process, "exit")
  }

  async destroy() {
    await this.stop()
    rmSync(this.folder, { recursive: true })
  }
}
