/** What a breaker asks of the rule that it is given, and the classic rule. `Evidence` is the other. */
import type { Breaker, BreakerConfig } from "./Breaker.ts"
import type { Ticket } from "./Ticket.ts"
import type { Results } from "./Window.ts"

/** A breaker, as its rule sees it. */
export type Circuit = Readonly<Pick<Breaker, "config" | "turns" | "unanswered" | "window">>

export interface Rule {
  /** Hears a result while the circuit is closed, after the window has. True opens it. */
  opensOn(circuit: Circuit, now: number, call: Ticket, failed: boolean, latency: number): boolean
  /** What a round of `size` trials leads to, if that is known yet. */
  verdict(results: Results, size: number, config: BreakerConfig): "Open" | "Closed" | undefined
  /** Hears of an answer such as a 404, which counts in no share. */
  answered?(call: Ticket): void
  recovered?(): void
  readonly badInARow?: number
}

/** Whether a share of `total` results is at its threshold, if `more` are still to come and are all bad. */
export const isBad = ({ failures, slow }: Results, total: number, config: BreakerConfig, more = 0): boolean =>
  (failures + more) * 100 >= config.failurePercent * total ||
  (config.slowCall !== Infinity && (slow + more) * 100 >= config.slowPercent * total)

/** The share of bad results in the window decides, as in Resilience4j. */
export const byWindow: Rule = {
  opensOn: ({ config, window }, now) => byWindow.verdict(window.results(now), config.minimumCalls, config) === "Open",
  verdict: (results, size, config) =>
    results.calls < size ? undefined : isBad(results, results.calls, config) ? "Open" : "Closed"
}
