import * as Effect from "effect/Effect"

const MOST_LINES = 100
const MINUTE = 60_000

/** Bounds what the keys or endpoints of one policy log, since an outage or a crowd of visitors can touch many thousands at once. */
export class KeyLog {
  private readonly policy: string
  private lines = 0
  private minuteEndsAt = -Infinity

  constructor(policy: string) {
    this.policy = policy
  }

  /** Gives what to log for a key's line: the line itself, a warning that lines are left out, or nothing. */
  pass(line: Effect.Effect<void>, now: number): Effect.Effect<void> | undefined {
    if (now >= this.minuteEndsAt) {
      this.minuteEndsAt = now + MINUTE
      this.lines = 0
    }
    if (++this.lines <= MOST_LINES) return line
    if (this.lines > MOST_LINES + 1) return undefined
    return Effect.logWarning(
      `The keys of ${JSON.stringify(this.policy)} have logged ${MOST_LINES} lines, so the rest of this minute's are left out. ` +
        "Health and the live page name the keys that are worst off."
    )
  }
}
