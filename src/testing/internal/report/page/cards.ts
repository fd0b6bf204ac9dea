/** What stands above the charts: each report's main figures and options, and the scenario. */
import { type Content, folded, type Markup, markup } from "../../../../http/internal/page/markup.ts"
import type { Fact, Report, Summary } from "../../../Report.ts"
import { recovery } from "../figures.ts"
import { count, percent, stretch, time } from "../format.ts"
import { labelled, type LabelledIncident } from "../names.ts"

type Figures = ReadonlyArray<readonly [label: string, value: string | undefined]>

const mainFigures = ({ fallbacks, latency, load, offered, successPercent }: Summary): Figures => [
  ["succeeded", offered === 0 ? "no calls" : percent(successPercent)],
  ["by fallback", fallbacks === 0 ? undefined : percent((100 * fallbacks) / offered)],
  ["p99", time(latency.p99)],
  ["load sent", `${load.toFixed(2)}x`]
]

const block = (heading: string, summary: Summary, figures: Figures): Markup => markup`<section>
  <h3>${heading} <span class="muted">${stretch(summary)}</span></h3>
  <ul class="muted">${figures.map(([label, value]) => value && markup`<li><b class="value">${value}</b>${label}</li>`)}</ul>
</section>`

const incidentBlock = (incident: LabelledIncident, report: Report): Markup => {
  const { index, label, summary, timeToDetect } = incident
  return block(label, summary, [
    ...mainFigures(summary),
    ...Object.values(report.services ?? {}).map(
      ({ incidents, name }) => [`requests to ${name}`, count(incidents[index]!.summary.sent)] as const
    ),
    ["to detect", timeToDetect === undefined ? undefined : time(timeToDetect)],
    ["to recover", recovery(incident, report)]
  ])
}

/** A long healthy run would hide an incident, so the whole run comes second, in small print. */
const headline = (report: Report): Markup => {
  const whole = mainFigures(report.totals)
  if (report.incidents.length === 0) return block("Whole run", report.totals, whole)
  const blocks = folded(labelled(report), { noun: "incidents", shown: 3 }, (incidents) =>
    incidents.map((incident) => incidentBlock(incident, report))
  )
  const inBrief = whole.flatMap(([label, value]) => (value ? [`${value} ${label}`] : []))
  return markup`${blocks}<p class="muted">Whole run: ${inBrief.join(", ")}</p>`
}

const line = ({ label, text }: Fact): Markup =>
  markup`<dt>${label}</dt><dd>${label === "policy" ? markup`<b>${text}</b>` : text}</dd>`

const lines = (facts: ReadonlyArray<Fact>): Content =>
  facts.length > 0 && folded(facts, { noun: "lines", shown: 20 }, (some) => markup`<dl>${some.map(line)}</dl>`)

/** The lines of the scenario that all the reports have are given once, and the others on each report's card. */
export const cards = (reports: ReadonlyArray<Report>): Markup => {
  const keyOf = (fact: Fact): string => JSON.stringify(fact)
  const scenarios = reports.map(({ scenario = [] }) => new Set(scenario.map(keyOf)))
  const isShared = (fact: Fact): boolean => scenarios.every((scenario) => scenario.has(keyOf(fact)))
  const card = (report: Report): Markup => {
    const own = [...(report.options ?? []), ...(report.scenario ?? []).filter((fact) => !isShared(fact))]
    return markup`<header class="card"><h2>${report.name}</h2>${headline(report)}${lines(own)}</header>`
  }
  const shared = lines((reports[0]!.scenario ?? []).filter(isShared))
  const scenario = shared && markup`<section class="card scenario"><h3>Scenario</h3>${shared}</section>`
  return markup`<div class="columns headlines">${reports.map(card)}</div>${scenario}`
}
