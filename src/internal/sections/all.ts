/**
 * Every section, outermost first. There are two lists so that a bundler can drop the second: any policy can read the
 * settings of all sections, but only one that may have a section should carry its code.
 */
import { optional } from "../options/Option.ts"
import type { SectionKind } from "../runner/Section.ts"
import { BulkheadGate } from "./bulkhead/BulkheadGate.ts"
import { BulkheadOptions } from "./bulkhead/options.ts"
import { BreakerGate } from "./circuitBreaker/BreakerGate.ts"
import { BreakerOptions } from "./circuitBreaker/options.ts"
import { HedgeSection } from "./hedge/HedgeSection.ts"
import { HedgeOptions } from "./hedge/options.ts"
import { RateOptions } from "./rateLimit/options.ts"
import { RateGate } from "./rateLimit/RateGate.ts"
import { RetryOptions } from "./retry/options.ts"
import { RetrySection } from "./retry/RetrySection.ts"

export const SECTION_OPTIONS = {
  retry: optional(RetryOptions),
  hedge: optional(HedgeOptions),
  circuitBreaker: optional(BreakerOptions),
  rateLimit: optional(RateOptions),
  bulkhead: optional(BulkheadOptions)
}

export const SECTION_KINDS: ReadonlyArray<SectionKind> = [
  RetrySection,
  HedgeSection,
  BreakerGate,
  RateGate,
  BulkheadGate
]
