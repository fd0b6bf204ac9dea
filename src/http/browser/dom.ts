import { type Content, markup } from "../internal/page/markup.ts"

export const find = <T extends HTMLElement>(selector: string): T => document.querySelector<T>(selector)!

export const nodesOf = (content: Content): Array<ChildNode> => {
  const template = document.createElement("template")
  template.innerHTML = markup`${content}`.html
  return [...template.content.childNodes]
}

const identity = (node: Node): string =>
  `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-id") : ""}`

/** Changes only what differs, so that the focus, a selection and an open `details` outlast each refresh. */
export const update = (parent: Element, content: Content): void => patch(parent, nodesOf(content))

const patch = (parent: Element, wanted: ReadonlyArray<ChildNode>): void => {
  const unused: Array<ChildNode> = [...parent.childNodes]
  const nodes = wanted.map((fresh) => {
    const index = unused.findIndex((node) => identity(node) === identity(fresh))
    if (index < 0) return fresh
    const kept = unused.splice(index, 1)[0]!
    if (kept instanceof Element && fresh instanceof Element) {
      for (const { name, value } of fresh.attributes) kept.setAttribute(name, value)
      patch(kept, [...fresh.childNodes])
    } else if (kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue
    return kept
  })
  for (const node of unused) node.remove()
  for (const [index, node] of nodes.entries()) {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null)
  }
}
