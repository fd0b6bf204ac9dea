import { expect, it } from "vitest"
import { folded, markup } from "../../../src/http/internal/page/markup.ts"

it("takes all but markup as text, in an attribute and in a list too", () => {
  const text = `<b a="'&">\n  `
  const escaped = "&#60;b a=&#34;&#39;&#38;&#34;&#62;\n  "
  const made = markup`<p title="${text}">
    ${[text, [markup`<i>${text}</i>`], 0, false, undefined]}
  </p>`
  expect(made.html).toBe(`<p title="${escaped}">${escaped}<i>${escaped}</i>0</p>`)
})

it("folds what does not fit, unless that is a single item", () => {
  const fold = (...items: Array<string>) => markup`${folded(items, { noun: "letters", shown: 2 }, (some) => some)}`.html
  expect(fold("a", "b", "c")).toBe("abc")
  expect(fold("a", "b", "c", "d")).toBe("ab<details><summary>2 more letters</summary>cd</details>")
})
