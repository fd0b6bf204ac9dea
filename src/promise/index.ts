export * from "../Errors.ts"
export * as Resilience from "./Resilience.ts"
export type * as Runner from "./Runner.ts"
