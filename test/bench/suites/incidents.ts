// Chosen incidents in virtual time, so the figures are the same on any machine.
import { rows } from "../incidents/rows.ts"
import { runIncidents } from "../incidents/run.ts"

export const report = (): Promise<void> => runIncidents(() => rows)
