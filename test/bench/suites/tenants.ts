// How fairly tenants share a policy, in virtual time, beside the same calls served as they come.
import { table } from "../harness.ts"
import { runRow } from "../tenants/fairness.ts"
import { LONG_ROWS, ROWS, targetsFor } from "../tenants/rows.ts"

const percent = (part: number) => `${(100 * part).toFixed(1)}%`

export const report = async () => {
  const rows = [...ROWS, ...LONG_ROWS].map((row) => {
    const [fair, asTheyCome] = [runRow(row), runRow(row, { hasTenants: false })]
    const targets = targetsFor(row)
    const cell = (what: keyof typeof targets, show: (value: number) => string) => {
      const value = fair[what]
      if (value === undefined) return ""
      return `${show(value)} (${show(asTheyCome[what]!)})${value < targets[what] ? " MISSED" : ""}`
    }
    return [
      row.name,
      cell("index", (index) => index.toFixed(3)),
      cell("quietServed", percent),
      cell("capacityUsed", percent),
      fair.parts.map(percent).join(" ")
    ]
  })
  table(
    "With tenants (and without)",
    ["", "Jain's index", "quiet tenants served", "capacity used", "each group's part"],
    rows
  )
}
