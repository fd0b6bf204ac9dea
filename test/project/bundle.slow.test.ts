import { execFileSync } from "node:child_process"
import { join } from "node:path"
import { gzipSync } from "node:zlib"
import { build, type BuildOptions } from "esbuild"
import { expect, it } from "vitest"
import { lacksChromium, launchChromium } from "../chromium.ts"

// For the browser platform, esbuild refuses any `node:` import.
const bundle = (options: BuildOptions) =>
  build({ bundle: true, platform: "browser", write: false, metafile: true, ...options })

const source = (contents: string) => ({ stdin: { contents, resolveDir: import.meta.dirname } })

it("a program that uses one policy bundles nothing of the other modules", async () => {
  const { metafile } = await bundle(source(`import { Bulkhead } from "effect-resilience"; console.log(Bulkhead.make)`))
  const included = Object.keys(Object.values(metafile!.outputs)[0]!.inputs)
  expect(included).toContain("dist/Bulkhead.js")
  expect(
    included.filter((file) =>
      /[Yy]aml|crypto|^dist\/(Settings|Health|Sizing|KeyedPolicy|LastKnownGood|http)\b/.test(file)
    )
  ).toEqual([])
})

const using = async (module: string, member: string) => {
  const program = `import { ${member} } from "effect-resilience/${module}"; console.log(${member})`
  const { metafile, outputFiles } = await bundle({ ...source(program), minify: true })
  const files = Object.entries(Object.values(metafile!.outputs)[0]!.inputs)
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .map(([file]) => file)
  return { files, kilobytes: gzipSync(outputFiles![0]!.contents).length / 1000 }
}

it.each([
  ["TimeLimiter", []],
  ["Retry", []],
  ["CircuitBreaker", ["Breaker"]],
  ["RateLimiter", ["Rate"]],
  ["Bulkhead", ["Bulkhead"]],
  ["Policy", ["Breaker", "Bulkhead", "Rate"]]
])("%s bundles only the gates that it can have: %j", async (module, gates) => {
  const { files } = await using(module, "Service")
  expect(files.flatMap((file) => /\/sections\/\w+\/(\w+)Gate\.js$/.exec(file)?.[1] ?? []).sort()).toEqual(gates)
})

it("only a service bundles the reader of the environment", async () => {
  const readers = async (member: string) =>
    (await using("Policy", member)).files.filter((file) => /\/settings\/|ConfigProvider/.test(file))
  expect(await readers("Service")).toContain("dist/internal/settings/environment.js")
  expect(await readers("make")).toEqual([])
})

it.each([
  ["Policy", "Service"],
  ["KeyedPolicy", "Service"],
  ["Balancer", "Service"],
  ["Deadline", "within"],
  ["Fallback", "whenDown"]
])("%s.%s bundles nothing of Schema", async (module, member) => {
  expect((await using(module, member)).files.filter((file) => /effect\/dist\/Schema/.test(file))).toEqual([])
})

it("errors read the same in a bundle with their classes and in one without", async () => {
  const printed = async (imports: string, isInstance: string) => {
    const program = `import * as Effect from "effect/Effect"
      import { ${imports} } from "effect-resilience"
      const late = Effect.flatMap(TimeLimiter.make("p", 1), (policy) => policy.protect(Effect.never))
      for (const work of [late, Effect.catchDefect(TimeLimiter.make("p", 0), Effect.fail)]) {
        const error = await Effect.runPromise(Effect.flip(Effect.scoped(work)))
        const again = await Effect.runPromise(Effect.flip(Effect.gen(function* () { yield* error })))
        console.log(JSON.stringify([String(error), error, isTimeout(error), again === error, ${isInstance}]))
      }`
    const { outputFiles } = await bundle({ ...source(program), format: "esm", minify: true })
    expect(outputFiles![0]!.text.includes("~effect/Schema/Class/")).toBe(imports.includes("InvalidOptions"))
    return execFileSync(process.execPath, ["--input-type=module"], { input: outputFiles![0]!.text, encoding: "utf8" })
  }
  const plain = await printed("isTimeout, TimeLimiter", "error instanceof Error")
  expect(plain).toContain('["effect-resilience/Timeout: \\"p\\" timed out after 1ms (attempt)",{"_tag":"Timeout"')
  expect(plain).toMatch(/true,true,true]\n.*InvalidOptions.*false,true,true]\n$/)
  const isPublic = "error instanceof (isTimeout(error) ? Timeout : InvalidOptions)"
  expect(await printed("InvalidOptions, isTimeout, TimeLimiter, Timeout", isPublic)).toBe(plain)
})

// About 3 kB above today's sizes, which include Effect's runtime. A large module that comes in by mistake is more than that.
it.each([
  ["TimeLimiter", "make", 72],
  ["Policy", "Service", 89]
])("%s.%s is under %i kB, gzipped", async (module, member, limit) => {
  expect((await using(module, member)).kilobytes).toBeLessThan(limit)
})

it.each(["http", "promise", "redis", "rpc", "sql", "testing"])("/%s imports no Node module", async (entry) => {
  expect((await bundle(source(`export * from "effect-resilience/${entry}"`))).errors).toEqual([])
})

it("the core runs in Chromium", async ({ skip }) => {
  skip(lacksChromium, "chromium is not on PATH")
  const { outputFiles } = await bundle({ entryPoints: [join(import.meta.dirname, "../programs", "browser.ts")] })
  const browser = await launchChromium()
  try {
    const page = await browser.newPage()
    await page.addScriptTag({ content: outputFiles![0]!.text })
    expect(await page.evaluate("result")).toEqual({ results: ["Timeout", "CircuitOpen"], aborted: 2, state: "Open" })
  } finally {
    await browser.close()
  }
})
