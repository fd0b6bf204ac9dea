/** An order lives in its instance's memory, so whoever gave it must hear when another instance answers. */
import type { State } from "../LivePage.ts"
import { addNote } from "./notes.ts"
import { clockTime, nameOf } from "./words.ts"

/** Kept with the tab, since a page that has lost its server is often reloaded. */
const SEEN = `seen at ${location.pathname}`
const MOST_NAMED = 3

interface Seen extends Pick<State, "at" | "startedAt" | "worker"> {
  readonly orders: ReadonlyArray<{ readonly name: string; readonly endsAt: number }>
}

const ordersIn = ({ at, policies }: State): Seen["orders"] =>
  policies.flatMap((policy) =>
    [policy, ...policy.parts].flatMap((row) => {
      const order = row.circuit?.order
      const name = nameOf(policy.name, row === policy ? undefined : row.name)
      return order ? { name, endsAt: at + (order.endsInMillis ?? Number.MAX_SAFE_INTEGER) } : []
    })
  )

export const noticeRestart = (state: State): void => {
  const { at, startedAt, worker } = state
  const before = JSON.parse(sessionStorage.getItem(SEEN) ?? "null") as Seen | null
  const now: Seen = { at, startedAt, worker, orders: ordersIn(state) }
  sessionStorage.setItem(SEEN, JSON.stringify(now))
  if (before === null || (before.startedAt === startedAt && before.worker === worker)) return
  if (startedAt < before.at)
    return addNote("Another instance has answered. The page shows one at a time, so reach one directly.")
  const gone = before.orders
    .filter(({ endsAt, name }) => endsAt > at && !now.orders.some((order) => order.name === name))
    .map(({ name }) => name)
  const more = gone.length > MOST_NAMED ? ` and ${gone.length - MOST_NAMED} more` : ""
  const loss = gone.length === 0 ? "" : ` The order on ${gone.slice(0, MOST_NAMED).join(", ")}${more} is gone.`
  addNote(`The service restarted at ${clockTime(startedAt, at)}.${loss}`)
}
