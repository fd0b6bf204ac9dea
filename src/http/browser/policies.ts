/** A card for each policy, with a row for the whole and one for each listed key or replica. */
import { type Content, type Markup, markup } from "../internal/page/markup.ts"
import type { PolicyRow, Row, State } from "../LivePage.ts"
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

const badge = (label: string, tone: string): Markup => markup`<span class="badge ${tone}">${label}</span>`

const buttons = ({ worker }: State, policy: PolicyRow, key: string | undefined): ReadonlyArray<Markup> => {
  const asksForKey = key === undefined && policy.kind !== "single"
  if (!policy.hasBreaker || (asksForKey && policy.kind === "balanced")) return []
  const reach = policy.fleet ? "the whole fleet" : `${worker === undefined ? "this instance" : "one worker"} only`
  const button = (action: Intent["action"], text: string): Markup => {
    const intent: Intent = { action, policy: policy.name, key, asksForKey, reach }
    const label = `${text} ${asksForKey ? "key of " : ""}${nameOf(policy.name, key)}`
    return markup`<button data-intent="${JSON.stringify(intent)}" aria-label="${label}">
      ${asksForKey ? `${text} key` : text}
    </button>`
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

const tenantsOf = ({ tenants }: PolicyRow): Content => {
  if (tenants === undefined) return undefined
  const rowOf = (id: string, calls: number): Markup =>
    markup`<tr><th scope="row">${id}</th><td>${count(calls)}</td></tr>`
  const table = (caption: string, rows: ReadonlyArray<Markup>): Content =>
    rows.length > 0 && markup`<table class="figures"><caption class="muted">${caption}</caption>${rows}</table>`
  const busiest = tenants.busiest.map(({ calls, id }) => rowOf(id, calls))
  const refused = tenants.refused.map(({ id, refusals }) => rowOf(id, refusals))
  return markup`<div class="tenants" data-id="tenants">
    ${table("Tenants with most calls lately", busiest)}
    ${table("Tenants refused most lately", refused)}
  </div>`
}

const settingsOf = ({ settings }: PolicyRow): Markup => {
  const rows = Object.entries(settings).map(
    ([option, { file, source, value }]) => markup`<tr>
      <th scope="row">${option}</th>
      <td>${source === "default" ? String(value) : markup`<b>${String(value)}</b>`}</td>
      <td class="muted">${file ?? source}</td>
    </tr>`
  )
  return markup`<details><summary>Settings in force</summary><table class="figures">${rows}</table></details>`
}

export const policyCard = (state: State, policy: PolicyRow, { isStale, search }: Viewing): Markup => {
  const rowOf = (row: Row, ...about: ReadonlyArray<string | undefined>): Markup => {
    const key = row === policy ? undefined : row.name
    const tone = row.severity ? TONES[row.severity] : "green"
    return markup`<div class="${row === policy ? "row" : "row part"}" data-id="${nameOf(policy.name, key)}">
      <div>
        ${row === policy ? markup`<h2>${row.name}</h2>` : markup`<h3>${row.name}</h3>`}
        ${isStale ? badge("Unknown", "grey") : badge(labelOf(row, policy), tone)}
        ${row === policy && policy.observeOnly && badge("Only observes", "blue")}
        <ul>${row.trouble.map((text) => markup`<li>${text}</li>`)}</ul>
        ${about.map((text) => text && markup`<p class="muted">${text}</p>`)}
      </div>
      ${figuresOf(row, state, row !== policy && policy.kind === "balanced")}
      <div class="actions">${buttons(state, policy, key)}</div>
    </div>`
  }
  const parts = policy.parts
    .filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()))
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))
  return markup`<section class="card" id="policy-${state.policies.indexOf(policy)}" data-id="${policy.name}">
    ${rowOf(policy, aboutSize(policy, parts.length), aboutObserving(policy))}
    ${tenantsOf(policy)}
    ${parts.map((part) => rowOf(part))}
    ${settingsOf(policy)}
  </section>`
}
