/** News that no later state repeats. It is dated, and stays in view until it is dismissed. */
import { element, find } from "./dom.ts"
import { clockTime } from "./words.ts"

const MOST_NOTES = 3

export const addNote = (text: string): void => {
  const notes = find("#notes")
  const dismiss = element("button", {}, "Dismiss")
  const note = element(
    "p",
    { class: "card banner amber", "data-id": text },
    `${clockTime(Date.now())} ${text}`,
    dismiss
  )
  dismiss.addEventListener("click", () => note.remove())
  const others = [...notes.children].filter((other) => other.getAttribute("data-id") !== text)
  notes.replaceChildren(note, ...others.slice(0, MOST_NOTES - 1))
}
