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
