import { decodeOrThrow } from "../../options/problems.ts"
import type { Draft, RepeatSection, SectionHost } from "../../runner/Section.ts"
import { Budget } from "../retry/machines/Budget.ts"
import { BudgetSchema } from "../retry/options.ts"
import { HedgeDelay } from "./HedgeDelay.ts"
import type { HedgeConfig } from "./options.ts"
import { Race } from "./Race.ts"

/** Starts another attempt beside one that is slow. */
export class HedgeSection implements RepeatSection<HedgeConfig> {
  static readonly section = "hedge"
  private readonly delay: HedgeDelay
  private ownBudget: Budget | undefined = undefined

  constructor(_: HedgeConfig, { reporter, timer }: SectionHost) {
    this.delay = new HedgeDelay(reporter.attemptLatency, timer)
  }

  addTo(plan: Draft, config: HedgeConfig): void {
    // Hedges are paid from the retry budget, even in a policy with no `retry`.
    plan.budget ??= this.ownBudget ??= new Budget(decodeOrThrow("budget", BudgetSchema, {}))
    const budget = plan.budget as Budget
    plan.parallel = (call) => new Race(call, config, budget, this.delay)
  }
}
