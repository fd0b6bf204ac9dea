// What a process contains and a thread cannot.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { readFileSync } from "node:fs"
import { inheritedFlags, inheritedNodeOptions } from "../../../src/node/internal/workers/process/flags.ts"
import { start } from "../../support.ts"
import { count } from "../fixtures/workers/flags.mjs"
import {
  begin,
  fixture,
  isRunning,
  launch,
  letGo,
  makePool,
  newFlags,
  tempFile,
  until,
  untilThreads
} from "./workerSupport.ts"

describe("memory", () => {
  it.live("is bounded, however a task takes it", () =>
    Effect.gen(function* () {
      const pool = yield* makePool({ memoryLimitMb: 64 })
      for (const how of ["growMap", "hugeArray", "oneBuffer", "holdBuffers"]) {
        expect(yield* Effect.flip(pool.run("misbehave", how)), how).toMatchObject({
          message: 'A worker of "pool" ran out of memory: over 64 MB'
        })
      }
    })
  )

  it.live("does not include garbage", () =>
    Effect.gen(function* () {
      const pool = yield* makePool({ memoryLimitMb: 64 })
      for (const how of ["dropBuffers", "dropObjects", "cycleBuffers"])
        expect(yield* pool.run("misbehave", how)).toBe(1)
    })
  )

  it.live("that earlier tasks kept is not held against the next, however much garbage the module's loading left", () =>
    Effect.gen(function* () {
      const pool = yield* makePool({ memoryLimitMb: 160, module: fixture("module.mjs?untidy") })
      const first = yield* pool.run("keep", [100, 0])
      expect(yield* pool.run("holdBriefly", 115)).toBe(first)
    })
  )

  it.live("is bounded whatever flags the application has", () =>
    Effect.gen(function* () {
      const env = { NODE_OPTIONS: "--max-old-space-size=1024", TASK: "misbehave", FLAGS: "buffers" }
      const { allLines } = yield* launch(["--max_old_space_size=2048"], env)
      expect((yield* allLines)[1]).toBe("outOfMemory")
    })
  )
})

describe("native code", () => {
  it.live("that crashes, or blocks for good, costs only its call", () =>
    Effect.gen(function* () {
      const pool = yield* makePool({ maxQueue: 0 })
      expect(yield* Effect.flip(pool.run("misbehave", "killed"))).toMatchObject({
        reason: "crash",
        cause: { message: "ended by SIGKILL" }
      })
      yield* Fiber.interrupt(yield* begin(pool, "hash"))
      yield* untilThreads(pool, { idle: 1 })
      expect(yield* pool.run("double", 1)).toBe(2)
    })
  )

  it.live("is stopped together with the programs that it started", () =>
    Effect.gen(function* () {
      const pool = yield* makePool()
      const file = yield* tempFile("")
      const call = yield* start(pool.run("native", file))
      yield* until(() => readFileSync(file, "utf8") === "blocked")
      const pid = Number(readFileSync(`${file}.pid`, "utf8"))
      expect(isRunning(pid)).toBe(true)
      yield* Fiber.interrupt(call)
      yield* until(() => !isRunning(pid))
    })
  )
})

describe("signals", () => {
  const running = (task: string) =>
    Effect.gen(function* () {
      const flags = newFlags()
      const parent = yield* launch([], { TASK: task, FLAGS: flags })
      yield* until(() => count(flags) > 0 && parent.lines().length > 0)
      return { ...parent, flags, workerPid: Number.parseInt(parent.lines()[0]!) }
    })

  it.live("leave no worker behind, even one in a native call after SIGKILL", () =>
    Effect.gen(function* () {
      const { child, workerPid } = yield* running("hash")
      expect(isRunning(workerPid)).toBe(true)
      child.kill("SIGKILL")
      yield* until(() => !isRunning(workerPid))
    })
  )

  it.live("do not cut a task short, whether they go to the process group or to every process", () =>
    Effect.gen(function* () {
      const { allLines, child, flags, workerPid } = yield* running("wait")
      for (const signal of ["SIGINT", "SIGTERM"]) {
        process.kill(-child.pid!, signal)
        process.kill(workerPid, signal)
      }
      letGo(flags)
      expect(yield* allLines).toEqual([`${workerPid}.0`, `${workerPid}.0`])
    })
  )
})

describe("flags", () => {
  it.each([
    ["--import tsx -e 1+1 -r ./hook.cjs --input-type module", "--import tsx -r ./hook.cjs"],
    ["-p --inspect-brk=0 --conditions=dev --watch-path src --test", "--conditions=dev"],
    ["--max_old_space_size=9 --max-old-space-size-percentage 50 --env-file .env --permission", "--permission"]
  ])("%s leaves %s", (given, kept) => {
    expect(inheritedFlags(given.split(" "))).toEqual(kept.split(" "))
    expect(inheritedNodeOptions(given)).toBe(kept)
  })

  it("in NODE_OPTIONS keep their quotes", () => {
    const loader = String.raw`--require "/a -e/\"b\".cjs"`
    expect(inheritedNodeOptions(`"--inspect"  ${loader}`)).toBe(loader)
  })
})
