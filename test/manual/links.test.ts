// Every relative link in the README, the changelog and the manual leads to a file, and its anchor to a heading there.
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"

const root = join(import.meta.dirname, "../..")

const manual = readdirSync(join(root, "docs"), { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".md"))
  .map((file) => `docs/${file}`)

const read = (page: string) => readFileSync(join(root, page), "utf8")

const withoutCodeBlocks = (markdown: string) => markdown.replaceAll(/^ *```.*?^ *```$/gms, "")

/** The targets of inline links, images and link definitions, apart from those with a scheme such as `https:`. */
const relativeLinksIn = (markdown: string) => {
  const prose = withoutCodeBlocks(markdown).replaceAll(/`[^`\n]*`/g, "")
  return [...prose.matchAll(/(?:\]\(|^\[[^\]]+\]: +)([^\s)]+)/gm)]
    .map((match) => match[1]!)
    .filter((target) => !/^[a-z]+:/.test(target))
}

/** As GitHub makes them: lower case, no punctuation, hyphens for spaces, and a number on each repeat. */
const anchorsIn = (markdown: string) =>
  [...withoutCodeBlocks(markdown).matchAll(/^#+ (.*)$/gm)]
    .map((match) => match[1]!.toLowerCase().replaceAll(/\]\(.*?\)|[^\p{L}\p{N}_ -]/gu, ""))
    .map((heading) => heading.replaceAll(" ", "-"))
    .map((anchor, index, all) => {
      const repeats = all.slice(0, index).filter((earlier) => earlier === anchor).length
      return repeats === 0 ? anchor : `${anchor}-${repeats}`
    })

const resolves = (page: string, link: string) => {
  const [path, anchor] = decodeURI(link).split("#")
  const target = path ? join(dirname(page), path) : page
  return existsSync(join(root, target)) && (anchor === undefined || anchorsIn(read(target)).includes(anchor))
}

it.each(["README.md", "CHANGELOG.md", ...manual])("resolves every link in %s", (page) => {
  expect(relativeLinksIn(read(page)).filter((link) => !resolves(page, link))).toEqual([])
})

it("lists every page of the manual in the README's index", () => {
  const index = read("README.md").split("\n## Manual\n")[1]!
  const listed = relativeLinksIn(index).map((link) => link.split("#")[0])
  expect(manual.filter((page) => !listed.includes(page))).toEqual([])
})

it("finds links in prose and not in code", () => {
  const markdown = "[`a`](a.md#b) ![c](c.png) [d](https://example.com) `e[0](f)`\n```ts\ng[0](h)\n```\n[i]: i.md"
  expect(relativeLinksIn(markdown)).toEqual(["a.md#b", "c.png", "i.md"])
})

it("makes anchors from headings", () => {
  const markdown = "# 2. Use `a.b`: now\n## Limits\n```sh\n# a comment\n```\n## Limits"
  expect(anchorsIn(markdown)).toEqual(["2-use-ab-now", "limits", "limits-1"])
})

it.each([
  ["../README.md#manual", true],
  ["#reference", true],
  ["../README.md#no-such-heading", false],
  ["#manual", false],
  ["no-such-page.md", false]
])("judges the link %s", (link, expected) => {
  expect(resolves("docs/reference.md", link)).toBe(expected)
})
