// Generated incidents in which calls differ, with and without a balancer.
import { runIncidents } from "../incidents/run.ts"
import { uneven } from "../incidents/uneven.ts"

export const report = (): Promise<void> => runIncidents((seed) => uneven(200, seed))
