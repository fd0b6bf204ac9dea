import { Effect } from "effect"
import { build } from "esbuild"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { get } from "../serving.ts"

it("under node:cluster, the page, an order and every series say which worker they are about", async () => {
  const folder = mkdtempSync(join(tmpdir(), "cluster-"))
  const outfile = join(folder, "cluster.cjs")
  const entryPoints = [join(import.meta.dirname, "fixtures/cluster.ts")]
  await build({ entryPoints, outfile, bundle: true, platform: "node", logLevel: "error" })
  const primary = spawn(process.execPath, [outfile], { stdio: ["pipe", "pipe", "inherit"] })
  onTestFinished(async () => {
    primary.stdin.end()
    await once(primary, "close")
    rmSync(folder, { recursive: true })
  })
  const url = `http://127.0.0.1:${Number(await once(primary.stdout, "data"))}`
  const fromBoth = async <Body>(path: string, workersIn: (body: Body) => ReadonlyArray<unknown>) => {
    const seen = new Set<string>()
    const ask = async () => seen.add(String(workersIn((await Effect.runPromise(get(url + path))).body))).size
    await expect.poll(ask, { timeout: 30_000 }).toBe(2)
    return [...seen].sort()
  }

  expect(await fromBoth("/resilience/state", ({ worker }: { worker: number }) => [worker])).toEqual(["1", "2"])
  const labelsIn = (text: string) => [
    ...new Set(text.match(/^resilience_.*/gm)!.map((line) => /worker="\d"/.exec(line)?.[0]))
  ]
  expect(await fromBoth("/metrics", labelsIn)).toEqual(['worker="1"', 'worker="2"'])

  const headers = { "content-type": "application/json", connection: "close" }
  const body = JSON.stringify({ policy: "db", state: "Open", for: "1 hour" })
  const answer = await fetch(`${url}/resilience/force`, { method: "POST", headers, body })
  expect([answer.status, await answer.text()]).toEqual([202, expect.stringMatching(/Only worker \d of this cluster/)])
})
