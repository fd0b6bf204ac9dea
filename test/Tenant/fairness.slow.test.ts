// Every row of `npm run bench -- tenants`.
import { it } from "vitest"
import { LONG_ROWS, ROWS } from "../bench/tenants/rows.ts"
import { expectFair } from "./support.ts"

/** With calls ten times longer than a caller may wait, a slot must be kept free, and the targets for a queue are missed. */
const asIfNoQueue = { index: 0.95, quietServed: 0.95, capacityUsed: 0.8 }

it.each([...ROWS, ...LONG_ROWS])("shares $name", { timeout: 180_000 }, (row) =>
  expectFair(row, row.name.endsWith("every call 10 s") ? asIfNoQueue : undefined)
)
