type Child = Node | string | false | undefined

export const find = <T extends HTMLElement>(selector: string): T => document.querySelector<T>(selector)!

/** A string becomes a text node, and is never read as HTML. */
export const element = (
  tag: string,
  attributes: Record<string, string>,
  ...children: ReadonlyArray<Child>
): Element => {
  const isSvg = tag === "svg" || tag === "path"
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag)
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value)
  made.append(...children.filter((child) => child !== false && child !== undefined))
  return made
}

const identity = (node: Node): string =>
  `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-id") : ""}`

/** Changes only what differs, so that the focus, a selection and an open `details` outlast each refresh. */
export const update = (parent: Element, wanted: ReadonlyArray<ChildNode>): void => {
  const unused: Array<ChildNode> = [...parent.childNodes]
  const nodes = wanted.map((fresh) => {
    const index = unused.findIndex((node) => identity(node) === identity(fresh))
    if (index < 0) return fresh
    const kept = unused.splice(index, 1)[0]!
    if (kept instanceof Element && fresh instanceof Element) {
      for (const { name, value } of fresh.attributes) kept.setAttribute(name, value)
      update(kept, [...fresh.childNodes])
    } else if (kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue
    return kept
  })
  for (const node of unused) node.remove()
  for (const [index, node] of nodes.entries()) {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null)
  }
}
