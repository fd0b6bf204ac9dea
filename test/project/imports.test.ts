// Holds the direction of imports in src/, types included. docs/architecture.md gives the reasons.
import { readdirSync, readFileSync } from "node:fs"
import { join, posix } from "node:path"
import { expect, it } from "vitest"

/** What each folder of src/internal may import. It may also import whatever a folder listed here may. */
const MAY_IMPORT: Record<string, ReadonlyArray<string>> = {
  collections: [],
  model: [],
  time: ["collections", "model"],
  options: ["model", "time"],
  telemetry: ["model", "time", "runner/Gate.ts"],
  sql: ["model"],
  runner: ["time", "telemetry", "sql"],
  stream: ["runner"],
  waiting: ["runner"],
  observing: ["stream", "waiting"],
  recording: ["runner", "options"],
  sections: ["runner", "options"],
  config: ["sections"],
  settings: ["config"],
  policy: ["config", "observing", "settings", "keyed/Members.ts", "balancer/Pool.ts"],
  keyed: ["policy"],
  balancer: ["policy"],
  health: ["options", "telemetry", "policy/handle.ts"]
}

const KIT = "internal/kit.ts"
const src = join(import.meta.dirname, "../..", "src")
const read = (file: string) => readFileSync(join(src, file), "utf8")

const namesIn = (clause: string) => clause.match(/\b(?!type\b)\w+/g) ?? []

const imports = readdirSync(src, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) =>
    [...read(file).matchAll(/^(?:import|export) (?:((?:type )?(?:\{[^}]*\}|[\w* ]+)) from )?"(.+)"/gm)].map(
      ([, clause = "", path]) => ({
        file,
        clause,
        target: path!.startsWith(".") ? posix.join(posix.dirname(file), path!) : `package:${path}`
      })
    )
  )

type Import = (typeof imports)[number]

const offenders = (isWrong: (each: Import) => boolean) =>
  imports.filter(isWrong).map(({ file, target }) => `${file} imports ${target}`)

const folderOf = (file: string) => /^internal\/(\w+)\//.exec(file)?.[1]
const allowedFor = (place: string): Array<string> => [place, ...(MAY_IMPORT[place] ?? []).flatMap(allowedFor)]
const isInEntryPoint = (file: string) => file.includes("/") && !file.startsWith("internal/")

it("lists every folder of src/internal", () => {
  expect(readdirSync(join(src, "internal")).sort()).toEqual([...Object.keys(MAY_IMPORT), "kit.ts"].sort())
})

it("lets each folder import only what the table allows", () => {
  const isWrong = ({ file, target }: Import) => {
    const folder = folderOf(file)
    if (folder === undefined || target.startsWith("package:")) return false
    if (!target.startsWith("internal/")) return isInEntryPoint(target)
    return !allowedFor(folder).some((place) => target.startsWith(`internal/${place}`))
  }
  expect(offenders(isWrong)).toEqual([])
})

it("lets the folders take only types from the public modules", () => {
  const isWrong = ({ clause, file, target }: Import) =>
    folderOf(file) !== undefined && /^\w+\.ts$/.test(target) && !clause.startsWith("type ")
  expect(offenders(isWrong)).toEqual([])
})

it("keeps Effect out of the collections and the machines", () => {
  const isWrong = ({ clause, file, target }: Import) =>
    /\/(collections|machines)\//.test(file) &&
    !/\/(collections|machines)\//.test(target) &&
    !(/^internal\/model\/(Ending|QuotaNews)\.ts$/.test(target) && clause.startsWith("type "))
  expect(offenders(isWrong)).toEqual([])
})

it("lets the entry points into src/internal only through the kit", () => {
  const isWrong = ({ file, target }: Import) => isInEntryPoint(file) && target.startsWith("internal/") && target !== KIT
  expect(offenders(isWrong)).toEqual([])
})

it("keeps nothing in the kit that no entry point uses", () => {
  const used = imports
    .filter(({ file, target }) => isInEntryPoint(file) && target === KIT)
    .flatMap(({ clause }) => namesIn(clause))
  const offered = imports
    .filter(({ file }) => file === KIT)
    .flatMap(({ clause }) => (clause.includes("*") ? ["*"] : namesIn(clause)))
  expect(offered).toContain("coreOf")
  expect(offered.filter((name) => !used.includes(name))).toEqual([])
})
