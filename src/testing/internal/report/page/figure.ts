/** The markup around each chart. The style sheet places bands by their times, so they follow a zoom by themselves. */
import type { Report } from "../../../Report.ts"
import { labelled, type LabelledIncident } from "../names.ts"
import { type Panel, rowsOf } from "./charts.ts"
import type { Lane } from "./lanes.ts"
import { each, element, escape } from "./markup.ts"

/** With more names of incidents than this, only the first row of charts lists them. */
const MOST_REPEATED = 4

const NO_LANES = '<p class="lane">No circuit breaker</p>'

const band = (
  { from, until }: { readonly from: number; readonly until: number },
  kind: string,
  label: string
): string => `<span class="band ${kind}" style="--from:${from};--until:${until}" data-label="${escape(label)}"></span>`

/** A band may be too narrow for its name, so each name has a line above the chart, which marks when it held. */
const incidentNames = (incidents: ReadonlyArray<LabelledIncident>): ReadonlyArray<string> =>
  [...new Set(incidents.map(({ title }) => title))].map((title) => {
    const alike = incidents.filter((incident) => incident.title === title)
    const name = `<span class="name">${element("span", title)}</span>`
    return `<div class="track">${each(alike, (incident) => band(incident, "mark", ""))}${name}</div>`
  })

const lane = ({ name, spells }: Lane): string =>
  `<div class="lane"><p>${element("span", name)} <b></b></p><div class="track">${each(spells, (spell) => band(spell, spell.state, spell.state))}</div></div>`

const legendItem = (label: string, swatch: string): string =>
  `<li><i ${swatch}></i>${element("span", label)} <b></b></li>`

/** Gives a function that wraps each of one report's charts. */
const figuresOf = (report: Report, { isAlone }: { readonly isAlone: boolean }) => {
  const incidents = labelled(report)
  const names = incidentNames(incidents)
  const bands = each(incidents, (incident) => band(incident, "incident", incident.label))
  return (title: string, { lanes, ...chart }: Panel, { isFirst }: { readonly isFirst: boolean }): string => {
    const legend = lanes?.length
      ? each(["Closed", "Open", "HalfOpen"], (state) => legendItem(state, `class="${state}"`))
      : each(chart.lines, ({ color, isCeiling, label }) =>
          legendItem(label, `style="color:${escape(color)}"${isCeiling ? ' class="ceiling"' : ""}`)
        )
    return `<figure tabindex="0" aria-label="${escape(`${title}: ${report.name}`)}" data-chart="${escape(JSON.stringify(chart))}">
<figcaption>${element("b", isAlone ? "" : report.name)}<time></time></figcaption>
<div class="names">${isFirst || names.length <= MOST_REPEATED ? names.join("") : ""}</div>
<div class="plot"><div class="area">${bands}</div>${lanes ? each(lanes, lane) || NO_LANES : ""}<div class="area pointer"><span class="band chosen" hidden></span></div></div>
<ul class="legend">${legend}</ul></figure>`
  }
}

export const chartRows = (reports: ReadonlyArray<Report>): string => {
  const figures = reports.map((report) => figuresOf(report, { isAlone: reports.length === 1 }))
  return each(rowsOf(reports), ({ charts, title }, place) => {
    const columns = each(charts, (chart, index) => figures[index]!(title, chart, { isFirst: place === 0 }))
    return `<section class="row">${element("h3", title)}<div class="columns">${columns}</div></section>\n`
  })
}
