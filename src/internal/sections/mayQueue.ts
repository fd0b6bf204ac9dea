import type { Applicant } from "../runner/Gate.ts"

/** Whether an attempt may wait in a gate's own queue. A balancer's waits in the balancer's, since another endpoint may have room. */
export const mayQueue = ({ mayWait, route }: Applicant): boolean => mayWait && route === undefined
