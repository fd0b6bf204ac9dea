import type { Report } from "../../Report.ts"
import { figures } from "./figures.ts"
import { warningsOf } from "./names.ts"

/** A name cannot move the cursor, start a line or add a column. */
const plain = (text: string): string =>
  text.replace(/[\p{Cc}\p{Bidi_Control}|]/gu, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`)

export const table = (reports: ReadonlyArray<Report>): string => {
  const [header, ...body] = figures(reports).map((row) => row.map(plain))
  const widths = header!.map((name, column) => Math.max(name.length, ...body.map((row) => row[column]!.length)))
  const line = (row: ReadonlyArray<string>): string =>
    `| ${widths.map((width, column) => (column === 0 ? row[0]!.padEnd(width) : row[column]!.padStart(width))).join(" | ")} |`
  const lines = [header!, widths.map((width) => "-".repeat(width)), ...body].map(line)
  return [...lines, ...warningsOf(reports).map((warning) => `\nWarning: ${plain(warning)}`)].join("\n")
}
