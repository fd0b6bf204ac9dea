/** The markup around each chart. The style sheet places bands by their times, so they follow a zoom by themselves. */
import { type Markup, markup } from "../../../../http/internal/page/markup.ts"
import type { Report } from "../../../Report.ts"
import { labelled, type LabelledIncident } from "../names.ts"
import { type Panel, rowsOf } from "./charts.ts"
import type { Lane } from "./lanes.ts"

/** With more names of incidents than this, only the first row of charts lists them. */
const MOST_REPEATED = 4

const NO_LANES = markup`<p class="lane">No circuit breaker</p>`

const band = ({ from, until }: Pick<LabelledIncident, "from" | "until">, kind: string, label: string): Markup =>
  markup`<span class="band ${kind}" style="--from:${from};--until:${until}" data-label="${label}"></span>`

/** A band may be too narrow for its name, so each name has a line above the chart, which marks when it held. */
const incidentNames = (incidents: ReadonlyArray<LabelledIncident>): ReadonlyArray<Markup> =>
  [...new Set(incidents.map(({ title }) => title))].map((title) => {
    const marks = incidents.map((incident) => incident.title === title && band(incident, "mark", ""))
    return markup`<div class="track">${marks}<span class="name"><span>${title}</span></span></div>`
  })

const lane = ({ name, spells }: Lane): Markup => markup`<div class="lane">
  <p><span>${name}</span> <b></b></p>
  <div class="track">${spells.map((spell) => band(spell, spell.state, spell.state))}</div>
</div>`

const legendItem = (label: string, swatch: Markup): Markup =>
  markup`<li><i ${swatch}></i><span>${label}</span> <b></b></li>`

/** Gives a function that wraps each of one report's charts. */
const figuresOf = (report: Report, { isAlone }: { readonly isAlone: boolean }) => {
  const incidents = labelled(report)
  const names = incidentNames(incidents)
  const bands = incidents.map((incident) => band(incident, "incident", incident.label))
  return (title: string, { lanes, ...chart }: Panel, { isFirst }: { readonly isFirst: boolean }): Markup => {
    const legend = lanes?.length
      ? ["Closed", "Open", "HalfOpen"].map((state) => legendItem(state, markup`class="${state}"`))
      : chart.lines.map(({ color, isCeiling, label }) =>
          legendItem(label, markup`style="color:${color}"${isCeiling && markup` class="ceiling"`}`)
        )
    return markup`<figure tabindex="0" aria-label="${title}: ${report.name}" data-chart="${JSON.stringify(chart)}">
      <figcaption><b>${!isAlone && report.name}</b><time></time></figcaption>
      <div class="names">${(isFirst || names.length <= MOST_REPEATED) && names}</div>
      <div class="plot">
        <div class="area">${bands}</div>
        ${lanes?.length === 0 ? NO_LANES : lanes?.map(lane)}
        <div class="area pointer"><span class="band chosen" hidden></span></div>
      </div>
      <ul class="legend">${legend}</ul>
    </figure>`
  }
}

export const chartRows = (reports: ReadonlyArray<Report>): ReadonlyArray<Markup> => {
  const figures = reports.map((report) => figuresOf(report, { isAlone: reports.length === 1 }))
  return rowsOf(reports).map(({ charts, title }, place) => {
    const columns = charts.map((chart, index) => figures[index]!(title, chart, { isFirst: place === 0 }))
    return markup`<section class="row"><h3>${title}</h3><div class="columns">${columns}</div></section>`
  })
}
