/** News that no later state repeats. It is dated, and stays in view until it is dismissed. */
import { markup } from "../internal/page/markup.ts"
import { find, nodesOf } from "./dom.ts"
import { clockTime } from "./words.ts"

const MOST_NOTES = 3

export const addNote = (text: string): void => {
  const notes = find("#notes")
  const note = nodesOf(
    markup`<p class="card banner amber" data-id="${text}">${clockTime(Date.now())} ${text}<button>Dismiss</button></p>`
  )[0]!
  note.lastChild!.addEventListener("click", () => note.remove())
  const others = [...notes.children].filter((other) => other.getAttribute("data-id") !== text)
  notes.replaceChildren(note, ...others.slice(0, MOST_NOTES - 1))
}
