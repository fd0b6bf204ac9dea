import type { Draft, RepeatSection } from "../../runner/Section.ts"
import { Budget } from "./machines/Budget.ts"
import type { RetryConfig } from "./options.ts"
import { Retries } from "./Retries.ts"

/** Tries a failed call again. */
export class RetrySection implements RepeatSection<RetryConfig> {
  static readonly section = "retry"
  private readonly budget: Budget

  constructor(config: RetryConfig) {
    this.budget = new Budget(config.budget)
  }

  addTo(plan: Draft, config: RetryConfig): void {
    const { budget } = this
    budget.config = config.budget
    plan.budget = budget
    plan.series = (call) => new Retries(call, config, budget)
  }
}
