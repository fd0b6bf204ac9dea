/** What stands above and below the policies: the banner, and the recent events. */
import type { Finding, Severity } from "../../Health.ts"
import { folded, type Markup, markup } from "../internal/page/markup.ts"
import type { State } from "../LivePage.ts"
import { clockTime, nameOf } from "./words.ts"

/** The worst first. */
export const TONES: Readonly<Record<Severity, string>> = { critical: "red", warning: "amber", notice: "blue" }

const rankOf = ({ severity }: Finding): number => Object.keys(TONES).indexOf(severity)

const placeOf = ({ key, name = "This instance" }: Finding): string => nameOf(name, key)

/** One for each policy, key or replica, so that one outage does not push the others out of view. Its row has the rest. */
const worstFindings = ({ findings }: State): ReadonlyArray<Finding> =>
  findings
    .toSorted((a, b) => rankOf(a) - rankOf(b))
    .filter((finding, index, all) => all.findIndex((other) => placeOf(other) === placeOf(finding)) === index)

/** How many policies have more than a notice. Trouble with the instance itself counts as one. */
export const countTroubled = ({ findings }: State): number =>
  new Set(findings.filter(({ severity }) => severity !== "notice").map(({ name }) => name)).size

const list = (lines: ReadonlyArray<Markup>): Markup => markup`<ol>${lines}</ol>`

const headlineOf = (state: State): string => {
  const troubled = countTroubled(state)
  const isInstance = ({ name }: Finding): boolean => state.policies.every((policy) => policy.name !== name)
  if (state.findings.some((each) => each.severity !== "notice" && isInstance(each))) return "Trouble in this instance"
  if (troubled > 0) return `Trouble in ${troubled} ${troubled === 1 ? "policy" : "policies"}`
  return state.findings.length > 0 ? "Take note" : "All is well"
}

/** Policies and their parts keep their order whatever their state, so this points at the trouble. */
export const banner = (state: State): Markup => {
  const { policies, worker } = state
  const findings = worstFindings(state)
  const lines = findings.map((finding) => {
    const { message, name, severity } = finding
    // A finding about the instance itself has no card to go to.
    const index = policies.findIndex((policy) => policy.name === name)
    return markup`<li class="${TONES[severity]}" data-id="${placeOf(finding)}">
      <a ${index >= 0 && markup`href="#policy-${index}"`}><b>${placeOf(finding)}</b>: ${message}</a>
    </li>`
  })
  return markup`<section class="card banner ${findings[0] ? TONES[findings[0].severity] : "green"}">
    <h2 aria-live="polite">${headlineOf(state)}${worker !== undefined && ` on worker ${worker}`}</h2>
    ${worker !== undefined && markup`<p>This is one worker of a cluster. The others have their own state.</p>`}
    ${folded(lines, { noun: "findings", shown: 5 }, list)}
  </section>`
}

export const recentEvents = ({ at: now, policies }: State): Markup => {
  const lines = policies
    .flatMap(({ events, name }) => events.map((event) => ({ ...event, name: nameOf(name, event.key) })))
    .sort((a, b) => a.at - b.at)
    .reverse()
    .map(
      ({ at, message, name }) =>
        markup`<li><time class="muted">${clockTime(at, now)}</time><b>${name}</b><span>${message}</span></li>`
    )
  return markup`<section class="card events">
    <h2>Recent events</h2>
    ${lines.length === 0 && markup`<p class="muted">None yet.</p>`}
    ${folded(lines, { noun: "events", shown: 10 }, list)}
  </section>`
}
