/** What stands above and below the policies: the banner, and the recent events. */
import type { Finding, Severity } from "../../Health.ts"
import type { State } from "../LivePage.ts"
import { element } from "./dom.ts"
import { clockTime, nameOf } from "./words.ts"

/** Further lines are folded away. */
const FINDINGS_IN_VIEW = 5
const EVENTS_IN_VIEW = 10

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

const folded = (lines: ReadonlyArray<Element>, inView: number, label: string): ReadonlyArray<Element | false> => [
  element("ol", {}, ...lines.slice(0, inView)),
  lines.length > inView &&
    element("details", {}, element("summary", {}, label), element("ol", {}, ...lines.slice(inView)))
]

const headlineOf = (state: State): string => {
  const troubled = countTroubled(state)
  const isInstance = ({ name }: Finding): boolean => state.policies.every((policy) => policy.name !== name)
  if (state.findings.some((each) => each.severity !== "notice" && isInstance(each))) return "Trouble in this instance"
  if (troubled > 0) return `Trouble in ${troubled} ${troubled === 1 ? "policy" : "policies"}`
  return state.findings.length > 0 ? "Take note" : "All is well"
}

/** Policies and their parts keep their order whatever their state, so this points at the trouble. */
export const banner = (state: State): Element => {
  const { policies, worker } = state
  const findings = worstFindings(state)
  const lines = findings.map((finding) => {
    const { message, name, severity } = finding
    // A finding about the instance itself has no card to go to.
    const index = policies.findIndex((policy) => policy.name === name)
    const link = index < 0 ? {} : { href: `#policy-${index}` }
    return element(
      "li",
      { class: TONES[severity], "data-id": placeOf(finding) },
      element("a", link, element("b", {}, placeOf(finding)), `: ${message}`)
    )
  })
  return element(
    "section",
    { class: `card banner ${findings[0] ? TONES[findings[0].severity] : "green"}` },
    element("h2", { "aria-live": "polite" }, headlineOf(state), worker !== undefined && ` on worker ${worker}`),
    worker !== undefined && element("p", {}, "This is one worker of a cluster. The others have their own state."),
    ...folded(lines, FINDINGS_IN_VIEW, `${lines.length - FINDINGS_IN_VIEW} more`)
  )
}

export const recentEvents = ({ at: now, policies }: State): Element => {
  const lines = policies
    .flatMap(({ events, name }) => events.map((event) => ({ ...event, name: nameOf(name, event.key) })))
    .sort((a, b) => a.at - b.at)
    .reverse()
    .map(({ at, message, name }) =>
      element(
        "li",
        {},
        element("time", { class: "muted" }, clockTime(at, now)),
        element("b", {}, name),
        element("span", {}, message)
      )
    )
  return element(
    "section",
    { class: "card events" },
    element("h2", {}, "Recent events"),
    lines.length === 0 && element("p", { class: "muted" }, "None yet."),
    ...folded(lines, EVENTS_IN_VIEW, "Earlier events")
  )
}
