// Bundles the scripts and styles of the live page and the report into modules of strings. That keeps uPlot out of
// the package's dependencies, and lets each page be one file that needs nothing from outside.
import { build, transform } from "esbuild"
import { readFileSync, writeFileSync } from "node:fs"

const read = (file) => readFileSync(file, "utf8")
const uplot = (file) => read(new URL(file, import.meta.resolve("uplot/package.json")))

const scriptOf = async (entry, banner = "") => {
  const options = { entryPoints: [entry], banner: { js: banner }, bundle: true, minify: true, write: false }
  return (await build(options)).outputFiles[0].text
}
const styleOf = async (...sheets) => (await transform(sheets.join("\n"), { loader: "css", minify: true })).code

const writeModule = (file, strings) =>
  writeFileSync(
    file,
    Object.entries(strings)
      .map(([name, text]) => `export const ${name}: string = ${JSON.stringify(text)}\n`)
      .join("")
  )

const look = read("src/http/browser/look.css")

writeModule("src/http/internal/page/assets.generated.ts", {
  script: await scriptOf("src/http/browser/main.ts"),
  style: await styleOf(look, read("src/http/browser/page.css")),
  body: read("src/http/browser/body.html")
})
writeModule("src/testing/internal/report/assets.generated.ts", {
  script: await scriptOf("src/testing/browser/main.ts", `/*! Includes uPlot.\n\n${uplot("LICENSE")}\n*/`),
  style: await styleOf(
    uplot("dist/uPlot.min.css"),
    look,
    read("src/testing/browser/page.css"),
    read("src/testing/browser/charts.css")
  )
})
