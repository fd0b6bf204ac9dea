/** Every order is confirmed in a dialog that names its circuit. */
import { find } from "./dom.ts"
import { addNote } from "./notes.ts"
import { ask, Refused } from "./server.ts"
import { nameOf } from "./words.ts"

/** What a button asks for. */
export interface Intent {
  readonly action: "force" | "reset"
  readonly policy: string
  readonly key: string | undefined
  readonly asksForKey: boolean
  /** Whom the order reaches, in words. */
  readonly reach: string
}

const NOTES = {
  force: "When the time is up, the circuit is reset.",
  reset: "This ends any order, closes the circuit and lets it decide afresh."
}

const dialog = find<HTMLDialogElement>("dialog")
const form = find<HTMLFormElement>("#order")
const confirm = find<HTMLButtonElement>("#confirm")
let onShow: Intent | undefined

export const askForOrder = (intent: Intent, whenDone: () => void): void => {
  const { action, asksForKey, key, policy, reach } = intent
  const verb = action === "force" ? "Force" : "Reset"
  const title = `${verb} ${asksForKey ? "a key of " : ""}${nameOf(policy, key)}`
  // With its button disabled, a form is not sent by the Enter key either.
  const setWaiting = (isWaiting: boolean, error = ""): void => {
    confirm.disabled = isWaiting
    confirm.textContent = isWaiting ? "Sending…" : verb
    find("#cancel").textContent = isWaiting ? "Close" : "Cancel"
    find("#order-error").textContent = error
  }
  // By the time of the answer, the dialog may be closed, or be about another order.
  const isOnShow = (): boolean => dialog.open && onShow === intent

  const send = async (): Promise<void> => {
    const filledIn = [...new FormData(form)].filter(([, value]) => value !== "")
    setWaiting(true)
    try {
      const response = await ask(action, { policy, key, ...Object.fromEntries(filledIn) })
      if (response.status === 202) addNote(`${title}: ${((await response.json()) as { message: string }).message}`)
      if (isOnShow()) dialog.close()
      whenDone()
    } catch (error) {
      const message = error instanceof Refused ? error.message : "No answer. The order may or may not have arrived."
      if (!isOnShow()) return addNote(`${title}: ${message}`)
      setWaiting(false, message)
      confirm.focus()
    }
  }

  onShow = intent
  form.reset()
  for (const field of form.querySelectorAll<HTMLInputElement>("[name]")) {
    field.disabled = field.parentElement!.hidden = field.name === "key" ? !asksForKey : action === "reset"
  }
  find("#order-title").textContent = title
  find("#order-note").textContent = `${NOTES[action]} It applies to ${reach}.`
  setWaiting(false)
  find("#cancel").onclick = () => dialog.close()
  form.onsubmit = (event) => {
    event.preventDefault()
    void send()
  }
  dialog.showModal()
}
