// The report page's script. It runs in the browser, and is bundled by esbuild.config.mjs instead of compiled.
import { followKeys, followPointer } from "./controls.ts"
import { View } from "./View.ts"

const main = document.querySelector("main")!
const view = new View(main)
view.draw()

for (const figure of view.figures) {
  followPointer(view, figure)
  followKeys(view, figure)
}
main.querySelector("button")!.onclick = () => view.zoom(view.whole)
addEventListener("keydown", ({ key }) => key === "Escape" && view.zoom(view.whole))
new ResizeObserver(() => view.draw()).observe(main.querySelector(".plot")!)
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => view.draw())

// No script runs once the browser has laid a page out for paper, so the page takes the paper's width beforehand.
let unfolded: Array<HTMLDetailsElement> = []
const setPrinting = (isPrinting: boolean): void => {
  if (isPrinting) unfolded = [...document.querySelectorAll<HTMLDetailsElement>("details:not([open])")]
  for (const details of unfolded) details.open = isPrinting
  document.body.classList.toggle("printing", isPrinting)
  view.read(undefined)
  view.draw()
}
addEventListener("beforeprint", () => setPrinting(true))
addEventListener("afterprint", () => setPrinting(false))
