/** What stands above the charts: each report's main figures and options, and the scenario. */
import type { Fact, Report, Summary } from "../../../Report.ts"
import { recovery } from "../figures.ts"
import { count, percent, stretch, time } from "../format.ts"
import { labelled, type LabelledIncident } from "../names.ts"
import { each, element, escape, factList, folded } from "./markup.ts"

type Figures = ReadonlyArray<readonly [label: string, value: string | undefined]>

const mainFigures = ({ fallbacks, latency, load, offered, successPercent }: Summary): Figures => [
  ["succeeded", offered === 0 ? "no calls" : percent(successPercent)],
  ["by fallback", fallbacks === 0 ? undefined : percent((100 * fallbacks) / offered)],
  ["p99", time(latency.p99)],
  ["load sent", `${load.toFixed(2)}x`]
]

const block = (heading: string, summary: Summary, figures: Figures): string => {
  const items = each(figures, ([label, value]) =>
    value ? `<li><b class="value">${value}</b>${escape(label)}</li>` : ""
  )
  const when = `<span class="muted">${stretch(summary)}</span>`
  return `<section><h3>${escape(heading)} ${when}</h3><ul class="muted">${items}</ul></section>`
}

const incidentBlock = (incident: LabelledIncident, report: Report): string => {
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
const headline = (report: Report): string => {
  const whole = mainFigures(report.totals)
  if (report.incidents.length === 0) return block("Whole run", report.totals, whole)
  const blocks = folded(labelled(report), { noun: "incidents", shown: 3 }, (incidents) =>
    each(incidents, (incident) => incidentBlock(incident, report))
  )
  const inBrief = whole.flatMap(([label, value]) => (value ? [`${value} ${label}`] : []))
  return `${blocks}<p class="muted">Whole run: ${inBrief.join(", ")}</p>`
}

const lines = (facts: ReadonlyArray<Fact>): string => folded(facts, { noun: "lines", shown: 20 }, factList)

/** The lines of the scenario that all the reports have are given once, and the others on each report's card. */
export const cards = (reports: ReadonlyArray<Report>): string => {
  const keyOf = (fact: Fact): string => JSON.stringify(fact)
  const scenarios = reports.map(({ scenario = [] }) => new Set(scenario.map(keyOf)))
  const isShared = (fact: Fact): boolean => scenarios.every((scenario) => scenario.has(keyOf(fact)))
  const card = (report: Report): string => {
    const own = [...(report.options ?? []), ...(report.scenario ?? []).filter((fact) => !isShared(fact))]
    return `<header class="card">${element("h2", report.name)}${headline(report)}${lines(own)}</header>`
  }
  const shared = lines((reports[0]!.scenario ?? []).filter(isShared))
  const scenario = shared && `<section class="card scenario"><h3>Scenario</h3>${shared}</section>`
  return `<div class="columns headlines">${each(reports, card)}</div>\n${scenario}`
}
