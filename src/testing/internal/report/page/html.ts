import { type Markup, markup, wholePage } from "../../../../http/internal/page/markup.ts"
import type { PageOptions, Report } from "../../../Report.ts"
import { script, style } from "../assets.generated.ts"
import { figures } from "../figures.ts"
import { warningsOf } from "../names.ts"
import { cards } from "./cards.ts"
import { chartRows } from "./figure.ts"

const table = (reports: ReadonlyArray<Report>): Markup => {
  const [header, ...body] = figures(reports)
  const row = ([label, ...cells]: ReadonlyArray<string>): Markup =>
    markup`<tr><th>${label}</th>${cells.map((cell) => markup`<td>${cell}</td>`)}</tr>`
  return markup`<table class="figures">
    <thead><tr>${header!.map((name) => markup`<th>${name}</th>`)}</tr></thead>
    <tbody>${body.map(row)}</tbody>
  </table>`
}

export const html = (
  reports: ReadonlyArray<Report>,
  { description, title = "Resilience report" }: PageOptions
): string => {
  const body = markup`<h1>${title}</h1>
    ${description !== undefined && markup`<p>${description}</p>`}
    ${warningsOf(reports).map((warning) => markup`<p class="card warning"><b>Warning:</b> ${warning}</p>`)}
    ${cards(reports)}
    <main class="card">
      <p class="muted help">Point at a chart to read it, and drag across it to zoom. With the keyboard: Tab to a chart, arrows to read, + and - to zoom, Esc to go back.</p>
      <p class="zoomed" hidden><span role="status"></span> <button>Show the whole run</button></p>
      ${chartRows(reports)}
    </main>
    <section class="card scrolls" tabindex="0" aria-label="Figures">${table(reports)}</section>`
  return wholePage(title, body, { script, style })
}
