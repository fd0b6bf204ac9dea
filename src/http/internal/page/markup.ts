/** The HTML of the live page and of the simulator's report. The live page's script bundles it, so it imports nothing. */
export class Markup {
  readonly html: string

  constructor(html: string) {
    this.html = html
  }
}

/** Anything but markup is text, and is never read as HTML. `false` and `undefined` are nothing. */
export type Content = Markup | string | number | false | undefined | ReadonlyArray<Content>

const htmlOf = (content: Content): string => {
  if (content instanceof Markup) return content.html
  if (typeof content === "object") return content.map(htmlOf).join("")
  if (content === false || content === undefined) return ""
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

/** Put an attribute's value in quotes. A line break, with the indent after it, is layout, and is left out. */
export const markup = (fixed: TemplateStringsArray, ...contents: ReadonlyArray<Content>): Markup =>
  new Markup(String.raw({ raw: fixed.map((part) => part.replace(/\n */g, "")) }, ...contents.map(htmlOf)))

/** What does not fit is folded away, never left out. The report's script unfolds it for printing. */
export const folded = <T>(
  items: ReadonlyArray<T>,
  { noun, shown }: { readonly noun: string; readonly shown: number },
  render: (items: ReadonlyArray<T>) => Content
): Content => {
  if (items.length <= shown + 1) return render(items)
  const summary = markup`<summary>${items.length - shown} more ${noun}</summary>`
  return markup`${render(items.slice(0, shown))}<details>${summary}${render(items.slice(shown))}</details>`
}

/** A page that needs no other file. `style` and `script` are the build's own, and go in as they are. */
export const wholePage = (
  title: string,
  body: Markup,
  { nonce, script, style }: { readonly script: string; readonly style: string; readonly nonce?: string }
): string => {
  const permit = nonce && markup` nonce="${nonce}"`
  return markup`<!doctype html>
    <html lang="en">
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${title}</title>
    <link rel="icon" href="data:,">
    <style${permit}>${new Markup(style)}</style>
    ${body}
    <script${permit}>${new Markup(script)}</script>
    </html>`.html
}
