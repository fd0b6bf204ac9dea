// The built package as a user's project sees it: under node_modules, where only its exports can be reached.
import { spawnSync } from "node:child_process"
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"

const root = join(import.meta.dirname, "..", "..")
const project = join(root, "reports", `installed-${process.pid}`)
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))

const modules = readdirSync(join(root, "src"), { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".ts"))
  .map((file) => file.slice(0, -".ts".length))
const publicModules = modules.filter((name) => /^([a-z]+\/)?[A-Z]\w*$/.test(name) || name === "node/redis")

const node = (...args: Array<string>) => {
  const { stderr, stdout } = spawnSync(process.execPath, args, { cwd: project, encoding: "utf8", timeout: 50_000 })
  return stdout + stderr
}

const run = (program: string) => node("--input-type=module", "--eval", program).trim()

const TSC = join(root, "node_modules", "typescript", "bin", "tsc")
const FLAGS = ["--ignoreConfig", "--strict", "--skipLibCheck", "--module", "nodenext"]
const tsc = (...args: Array<string>) => node(TSC, ...FLAGS, ...args)

beforeAll(() => {
  for (const name of ["effect-resilience", "second-copy"]) {
    const folder = join(project, "node_modules", name)
    mkdirSync(folder, { recursive: true })
    cpSync(join(root, "dist"), join(folder, "dist"), { recursive: true })
    cpSync(join(root, "package.json"), join(folder, "package.json"))
  }
  writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }))
})

afterAll(() => rmSync(project, { recursive: true }))

describe("the exports", () => {
  it("let every public module be imported alone, and no other", () => {
    const reachable = run(`
      for (const name of ${JSON.stringify([...modules, "types/Policy", "dist/Policy.js"])}) {
        await import("effect-resilience/" + name).then(
          () => console.log(name),
          (error) => error.code === "ERR_PACKAGE_PATH_NOT_EXPORTED" || console.log(error)
        )
      }`)
    expect(publicModules).toContain("http/Ingress")
    expect(reachable.split("\n")).toEqual(publicModules)
  })

  it("let a user export anything with `declaration: true`", () => {
    cpSync(join(import.meta.dirname, "programs", "declarations.mts"), join(project, "declarations.mts"))
    expect(tsc("--declaration", "--outDir", "out", "declarations.mts")).toBe("")
    expect(readFileSync(join(project, "out", "declarations.d.mts"), "utf8")).not.toMatch(/node_modules|internal/)
  })

  it("pin the peers to the minor release that the tests run on", () => {
    for (const [peer, range] of Object.entries(manifest.peerDependencies)) {
      expect(range).toBe(`~${manifest.devDependencies[peer]}`)
    }
  })
})

describe("the doc comments", () => {
  const sources = publicModules.map((name) => ({ name, text: readFileSync(join(root, "src", `${name}.ts`), "utf8") }))

  it("cover every export", () => {
    const exported = /(?<!\*\/\n)^(export (?!\{|type \{|\*).*|  \w+ as \w+)$/gm
    expect(sources.flatMap(({ name, text }) => (text.match(exported) ?? []).map((line) => `${name}: ${line}`))).toEqual(
      []
    )
  })

  it("give each main module an example that is a whole program", () => {
    // These hold types, an error, or parts that another module's example shows.
    const minor =
      /^(Event|Options|Snapshot|http\/BodyTooLarge|node\/WorkerFailed|rpc\/RpcErrors|testing\/(Incident|Report|Scenario))$/
    const lacking = sources.filter(({ name, text }) => !minor.test(name) && !text.includes("@example"))
    const partial = sources.filter(({ text }) => /@example\n(?! +\* ```ts\n +\* import )/.test(text))
    expect([...lacking, ...partial].map(({ name }) => name)).toEqual([])
  })
})

describe("the compiler", () => {
  const prelude = `
    import { Effect, Schema, Stream } from "effect"
    import { KeyedPolicy, Policy } from "effect-resilience"
    import { WorkerBulkhead } from "effect-resilience/node"
    const sections = { retry: {}, circuitBreaker: {}, bulkhead: { maxConcurrent: 1 }, timeout: 1000 }
    class Stack extends Policy.Service<Stack>()("stack", sections) {}
    class Hosts extends KeyedPolicy.Service<Hosts>()("hosts", sections) {}
    const tasks = { words: { input: Schema.String, output: Schema.Int } }
    class Text extends WorkerBulkhead.Service<Text>()("text", { tasks, module: new URL("file:///w.js"), retry: {} }) {}
    import { Balancer } from "effect-resilience"
    import { ResilientSql } from "effect-resilience/sql"
    class Replicas extends Balancer.Service<Replicas>()("replicas", { retry: {} }, { endpoints: ["a"] }) {}
    const call = { idempotent: true }
  `
  const showingErrors = [
    "const a: null = Stack.protect(Effect.void, call)",
    "const b: null = Effect.void.pipe(Stack.protect(call))",
    "const c: null = Hosts.protect('host', Effect.void, call)",
    "const d: null = Stack.protectStream(Stream.empty, call)"
  ]
  const missingIdempotent = [
    "Effect.void.pipe(Stack.protect())",
    "Effect.void.pipe(Stack.protect({}))",
    "Stack.protect(Effect.void)",
    "Stack.protect(Effect.void, {})",
    "Stack.protectStream()",
    "Stack.protectStream(Stream.empty)",
    "Hosts.protect('host')",
    "Hosts.protect('host', Effect.void)",
    "Hosts.protectStream('host')",
    "Hosts.protectStream('host', Stream.empty)",
    "Stack.tryPromise(async () => 1)",
    "Hosts.tryPromise('host', async () => 1)",
    "Replicas.protect(() => Effect.void)",
    "Replicas.protectStream(() => Stream.empty)",
    "Replicas.tryPromise(async () => 1)",
    "Text.run('words', 'one')",
    "Text.run('words', 'one', {})"
  ]
  const missingRetryConflicts = [
    "ResilientSql.transaction(Stack, Effect.void)",
    "ResilientSql.transaction(Stack, Effect.void, {})"
  ]
  const lines = [...prelude.split("\n"), ...showingErrors, ...missingIdempotent, ...missingRetryConflicts]
  let messages: Array<string>
  const messageFor = (line: string) =>
    messages.filter((text) => text.startsWith(`wrong.ts(${lines.indexOf(line) + 1},`)).join("")

  beforeAll(() => {
    writeFileSync(join(project, "wrong.ts"), lines.join("\n"))
    messages = tsc("--noEmit", "--pretty", "false", "wrong.ts").split(/^(?=wrong\.ts)/m)
  }, 60_000)

  it.each(showingErrors)("names the errors themselves in %s", (line) => {
    const printed = /<\w+, ([\w |]+), (Stack|Hosts)>/.exec(messageFor(line))?.[1]
    expect(printed?.split(" | ").sort(), messageFor(line)).toEqual(["BulkheadFull", "CircuitOpen", "Timeout"])
  })

  it.each(missingIdempotent)("asks for `idempotent` in %s", (line) => {
    expect(messageFor(line)).toContain("pass { idempotent: true } or { idempotent: false }")
  })

  it.each(missingRetryConflicts)("asks for `retryConflicts` in %s", (line) => {
    expect(messageFor(line)).toContain("retryConflicts")
  })
})

it("knows the policies and the errors of a second copy", () => {
  const seen = run(`
    import { inspect } from "node:util"
    import { Effect } from "effect"
    import * as Ours from "effect-resilience"
    import * as Theirs from "second-copy"

    const main = Effect.gen(function* () {
      const policy = yield* Theirs.Policy.make("db", { circuitBreaker: {}, timeout: 1 })
      const keyed = yield* Theirs.KeyedPolicy.make("hosts", { timeout: 1 })
      const timeout = yield* Effect.flip(policy.protect(Effect.never))
      yield* policy.circuit.forceOpen
      const refusal = yield* Effect.flip(policy.protect(Effect.void))
      const errors = [timeout, refusal, { _tag: "Timeout" }]
      const health = yield* Ours.Health.make({ policies: [policy, keyed] })
      return {
        isSameClass: timeout instanceof Ours.Timeout,
        isPolicy: [policy, keyed, Theirs.Policy.Service()("db", {}), { name: "db" }, null].map(Ours.Policy.isPolicy),
        isTimeout: errors.map(Ours.isTimeout),
        isRefusal: errors.map(Ours.isRefusal),
        isUnavailable: errors.map(Ours.isUnavailable),
        fallback: yield* Ours.Fallback.whenRefused(policy.protect(Effect.void), policy, () => Effect.succeed("used")),
        health: (yield* health.report).status,
        piped: [policy, keyed].map((each) => each.pipe(({ name }) => name)),
        json: [policy, keyed],
        inspected: inspect(policy, { breakLength: Infinity })
      }
    })
    console.log(JSON.stringify(await Effect.runPromise(Effect.scoped(main))))`)
  expect(seen).toMatch(/^\{.*\}$/m)
  expect(JSON.parse(seen.split("\n").at(-1)!)).toEqual({
    isSameClass: false,
    isPolicy: [true, true, false, false, false],
    isTimeout: [true, false, false],
    isRefusal: [false, true, false],
    isUnavailable: [true, true, false],
    fallback: "used",
    health: "degraded",
    piped: ["db", "hosts"],
    json: [
      { _id: "Policy", name: "db", sections: ["circuitBreaker", "timeout"] },
      { _id: "KeyedPolicy", name: "hosts", sections: ["timeout"] }
    ],
    inspected: "{ _id: 'Policy', name: 'db', sections: [ 'circuitBreaker', 'timeout' ] }"
  })
})
