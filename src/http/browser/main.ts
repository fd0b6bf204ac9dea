// The live page's script. It runs in the browser, and is bundled by esbuild.config.mjs instead of compiled.
import type { State } from "../LivePage.ts"
import { find, update } from "./dom.ts"
import { RECENT_STEPS } from "./measures.ts"
import { askForOrder, type Intent } from "./orderDialog.ts"
import { policyCard } from "./policies.ts"
import { noticeRestart } from "./restarts.ts"
import { ask, hasToken, keepToken, Refused } from "./server.ts"
import { banner, countTroubled, recentEvents } from "./summary.ts"
import { clockTime, time } from "./words.ts"

const REFRESH_EVERY = 2000
/** A search reads every key's name, so it waits for a pause in the typing. */
const TYPING_PAUSE = 200

const main = find("main")
const signIn = find<HTMLFormElement>("#sign-in")
const searchBox = find<HTMLInputElement>("#find")
let latest: State | undefined
let nextRefresh: ReturnType<typeof setTimeout> | undefined
let latestRequest = 0

/** A state that is stale keeps its charts, which may show what led to the silence, and loses all that says it is well. */
const draw = (state: State, isStale: boolean): void => {
  const { at, intervalMillis, policies, startedAt, steps, title } = state
  const troubled = isStale ? "?" : countTroubled(state)
  const viewing = { isStale, search: searchBox.value.trim() }
  document.title = troubled === 0 ? title : `(${troubled}) ${title}`
  find("h1").textContent = title
  find("#updated").textContent =
    `As of ${clockTime(at)}, running since ${clockTime(startedAt, at)}. ` +
    `Figures cover ${time(RECENT_STEPS * intervalMillis)}, charts ${time(steps * intervalMillis)}.`
  searchBox.hidden = policies.every(({ kind }) => kind === "single")
  main.classList.toggle("stale", isStale)
  update(find("#summary"), isStale ? [] : [banner(state)])
  update(find("#policies"), [...policies.map((policy) => policyCard(state, policy, viewing)), recentEvents(state)])
}

const showProblem = (text: string): void => {
  const problem = find("#problem")
  if (problem.textContent !== text) problem.textContent = text
  problem.hidden = text === ""
}

const show = (state: State): void => {
  latest = state
  signIn.hidden = true
  main.hidden = false
  showProblem("")
  noticeRestart(state)
  draw(state, false)
}

const showFailure = (error: unknown): void => {
  if (latest) draw(latest, true)
  if (!(error instanceof Refused)) {
    return showProblem(`The service does not answer.${latest ? ` What you see is from ${clockTime(latest.at)}.` : ""}`)
  }
  showProblem(error.status !== 401 || hasToken() ? error.message : "")
  if (error.status !== 401) return
  main.hidden = true
  signIn.hidden = false
  find("[name=token]").focus()
}

/** It stops while the tab is hidden or the token is wanted. */
const refresh = (): void => {
  const request = ++latestRequest
  const unlessOvertaken =
    <T>(handle: (result: T) => void) =>
    (result: T) => {
      if (request !== latestRequest) return
      handle(result)
      if (signIn.hidden && !document.hidden) refreshIn(REFRESH_EVERY)
    }
  const search = searchBox.value.trim()
  clearTimeout(nextRefresh)
  ask(search === "" ? "state" : `state?${new URLSearchParams({ find: search })}`)
    .then((response) => response.json() as Promise<State>)
    .then(unlessOvertaken(show), unlessOvertaken(showFailure))
}

const refreshIn = (millis: number): void => {
  latestRequest++
  clearTimeout(nextRefresh)
  nextRefresh = setTimeout(refresh, millis)
}

/** A link can carry the token after its "#", which a browser never sends to a server. */
const followLink = (): void => {
  if (location.hash.startsWith("#token=")) {
    keepToken(new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token")!)
    history.replaceState(null, "", location.pathname + location.search)
  }
  refresh()
}

signIn.onsubmit = (event) => {
  event.preventDefault()
  keepToken(find<HTMLInputElement>("[name=token]").value)
  signIn.reset()
  refresh()
}
main.onclick = ({ target }) => {
  const intent = (target as Element).getAttribute("data-intent")
  if (intent !== null) askForOrder(JSON.parse(intent) as Intent, refresh)
}
searchBox.oninput = () => refreshIn(TYPING_PAUSE)
document.onvisibilitychange = () => document.hidden || refresh()
// A tab that already has the page does not load it again for such a link.
window.onhashchange = followLink
followLink()
