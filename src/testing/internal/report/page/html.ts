import type { PageOptions, Report } from "../../../Report.ts"
import { script, style } from "../assets.generated.ts"
import { figures } from "../figures.ts"
import { warningsOf } from "../names.ts"
import { cards } from "./cards.ts"
import { chartRows } from "./figure.ts"
import { each, element, escape } from "./markup.ts"

const table = (reports: ReadonlyArray<Report>): string => {
  const [header, ...body] = figures(reports).map(
    (row, index) => `<tr>${each(row, (cell, column) => element(index * column === 0 ? "th" : "td", cell))}</tr>`
  )
  return `<table class="figures"><thead>${header}</thead><tbody>${body.join("\n")}</tbody></table>`
}

export const html = (
  reports: ReadonlyArray<Report>,
  { description, title = "Resilience report" }: PageOptions
): string => `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
${element("title", title)}
<style>${style}</style>
${element("h1", title)}
${description === undefined ? "" : element("p", description)}
${each(warningsOf(reports), (warning) => `<p class="card warning"><b>Warning:</b> ${escape(warning)}</p>`)}
${cards(reports)}
<main class="card">
<p class="muted help">Point at a chart to read it, and drag across it to zoom. With the keyboard: Tab to a chart, arrows to read, + and - to zoom, Esc to go back.</p>
<p class="zoomed" hidden><span role="status"></span> <button>Show the whole run</button></p>
${chartRows(reports)}
</main>
<section class="card scrolls" tabindex="0" aria-label="Figures">
${table(reports)}
</section>
<script>${script}</script>
</html>
`
