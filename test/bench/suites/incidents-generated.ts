// The same contenders and targets, in incidents that nobody chose.
import { generated } from "../incidents/generated.ts"
import { runIncidents } from "../incidents/run.ts"

export const report = (): Promise<void> => runIncidents((seed) => generated(200, seed))
