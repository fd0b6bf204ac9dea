/** A card for each policy, with a row for the whole and one for each listed key or replica. */
import type { PolicyRow, Row, State } from "../LivePage.ts"
import { element } from "./dom.ts"
import { figuresOf, sum } from "./measures.ts"
import type { Intent } from "./orderDialog.ts"
import { TONES } from "./summary.ts"
import { count, nameOf, time } from "./words.ts"

export interface Viewing {
  /** The server no longer answers, so no row's state is known. */
  readonly isStale: boolean
  /** Only the keys and replicas whose names hold this text are shown. */
  readonly search: string
}

const SEVERITY_LABELS = { critical: "Failing", warning: "Degraded", notice: "Notice" }

const labelOf = ({ circuit, severity }: Row, { observeOnly }: PolicyRow): string => {
  if (circuit?.forced) return circuit.state === "Open" ? "Forced open" : "Forced closed"
  if (circuit?.state === "Open") return observeOnly || circuit.observeOnly ? "Would be open" : "Open"
  if (circuit?.state === "HalfOpen") return "Half-open"
  return severity === undefined ? "OK" : SEVERITY_LABELS[severity]
}

const badge = (label: string, tone: string): Element => element("span", { class: `badge ${tone}` }, label)

const buttons = ({ worker }: State, policy: PolicyRow, key: string | undefined): ReadonlyArray<Element> => {
  const asksForKey = key === undefined && policy.kind !== "single"
  if (!policy.hasBreaker || (asksForKey && policy.kind === "balanced")) return []
  const reach = policy.fleet ? "the whole fleet" : `${worker === undefined ? "this instance" : "one worker"} only`
  const button = (action: Intent["action"], text: string): Element => {
    const intent: Intent = { action, policy: policy.name, key, asksForKey, reach }
    const label = `${text} ${asksForKey ? "key of " : ""}${nameOf(policy.name, key)}`
    const attributes = { "data-intent": JSON.stringify(intent), "aria-label": label }
    return element("button", attributes, asksForKey ? `${text} key` : text)
  }
  return asksForKey ? [button("force", "Force")] : [button("force", "Force"), button("reset", "Reset")]
}

const aboutSize = ({ fleet, kind, matches, size }: PolicyRow, listed: number): string | undefined => {
  if (kind === "single") return fleet && `Instances that share it: ${fleet.instances}. These figures are this one's.`
  const all = `${kind === "keyed" ? "Keys" : "Replicas"}: ${count(size)}.`
  if (matches !== undefined) return `${all} Found: ${count(matches)}.${listed < matches ? ` Listed: ${listed}.` : ""}`
  if (kind === "keyed") return `${all} Listed, for trouble now or lately: ${listed}.`
  return listed < size ? `${all} Listed: ${listed}.` : all
}

const aboutObserving = ({ history, observeOnly }: PolicyRow): string | undefined =>
  observeOnly &&
  `In the last ${time(sum(history, "millis"))}, of ${count(sum(history, "calls"))} calls it would have refused ` +
    `${count(sum(history, "wouldRefuse"))} and timed out ${count(sum(history, "wouldTimeOut"))}.`

const tenantsOf = ({ tenants }: PolicyRow): Element | undefined => {
  const table = (caption: string, counts: ReadonlyArray<readonly [id: string, count: number]>): Element | false =>
    counts.length > 0 &&
    element(
      "table",
      { class: "figures" },
      element("caption", { class: "muted" }, caption),
      element("tbody", {}, ...counts.map(([id, calls]) => tableRow(id, element("td", {}, count(calls)))))
    )
  return (
    tenants &&
    element(
      "div",
      { class: "tenants", "data-id": "tenants" },
      table(
        "Tenants with most calls lately",
        tenants.busiest.map(({ calls, id }) => [id, calls])
      ),
      table(
        "Tenants refused most lately",
        tenants.refused.map(({ id, refusals }) => [id, refusals])
      )
    )
  )
}

const settingsOf = ({ settings }: PolicyRow): Element => {
  const rows = Object.entries(settings).map(([option, { file, source, value }]) =>
    tableRow(
      option,
      element("td", {}, source === "default" ? String(value) : element("b", {}, String(value))),
      element("td", { class: "muted" }, file ?? source)
    )
  )
  const table = element("table", { class: "figures" }, element("tbody", {}, ...rows))
  return element("details", {}, element("summary", {}, "Settings in force"), table)
}

const tableRow = (heading: string, ...cells: ReadonlyArray<Element>): Element =>
  element("tr", {}, element("th", { scope: "row" }, heading), ...cells)

export const policyCard = (state: State, policy: PolicyRow, { isStale, search }: Viewing): Element => {
  const rowOf = (row: Row, ...about: ReadonlyArray<string | undefined>): Element => {
    const key = row === policy ? undefined : row.name
    return element(
      "div",
      { class: row === policy ? "row" : "row part", "data-id": nameOf(policy.name, key) },
      element(
        "div",
        {},
        element(row === policy ? "h2" : "h3", {}, row.name),
        isStale ? badge("Unknown", "grey") : badge(labelOf(row, policy), row.severity ? TONES[row.severity] : "green"),
        row === policy && policy.observeOnly && badge("Only observes", "blue"),
        element("ul", {}, ...row.trouble.map((text) => element("li", {}, text))),
        ...about.map((text) => text && element("p", { class: "muted" }, text))
      ),
      ...figuresOf(row, state, row !== policy && policy.kind === "balanced"),
      element("div", { class: "actions" }, ...buttons(state, policy, key))
    )
  }
  const parts = policy.parts
    .filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()))
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))
  return element(
    "section",
    { class: "card", id: `policy-${state.policies.indexOf(policy)}`, "data-id": policy.name },
    rowOf(policy, aboutSize(policy, parts.length), aboutObserving(policy)),
    tenantsOf(policy),
    ...parts.map((part) => rowOf(part)),
    settingsOf(policy)
  )
}
