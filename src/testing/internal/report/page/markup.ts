import type { Fact } from "../../../Report.ts"

export const escape = (text: string): string => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)

export const element = (tag: string, text: string): string => `<${tag}>${escape(text)}</${tag}>`

export const each = <T>(items: ReadonlyArray<T>, markup: (item: T, index: number) => string): string =>
  items.map(markup).join("")

export const factList = (facts: ReadonlyArray<Fact>): string => {
  const line = ({ label, text }: Fact): string =>
    element("dt", label) + (label === "policy" ? `<dd>${element("b", text)}</dd>` : element("dd", text))
  return facts.length === 0 ? "" : `<dl>${each(facts, line)}</dl>`
}

/** What does not fit is folded away, never left out. The page's script unfolds it for printing. */
export const folded = <T>(
  items: ReadonlyArray<T>,
  { noun, shown }: { readonly noun: string; readonly shown: number },
  markup: (items: ReadonlyArray<T>) => string
): string => {
  if (items.length <= shown + 1) return markup(items)
  const summary = element("summary", `${items.length - shown} more ${noun}`)
  return `${markup(items.slice(0, shown))}<details>${summary}${markup(items.slice(shown))}</details>`
}
