/** Trouble that shows only in how many calls it touches, whether or not it opens a circuit. */
import * as Duration from "effect/Duration"
import type { Decision } from "../../Event.ts"
import type { Finding, Severity } from "../../Health.ts"
import type { RecentCalls } from "../../Snapshot.ts"
import type { Timer } from "../time/Timer.ts"
import { FailureWatch } from "./FailureWatch.ts"

interface Rule {
  /** The share, in percent, from which it is a finding. */
  readonly percent: number
  readonly severity: Severity
  readonly says: (tally: RecentCalls) => string
}

const share =
  (things: string, happened: string) =>
  ({ calls, failurePercent, failures }: RecentCalls): string =>
    `${failures} of ${calls} ${things} (${Math.round(failurePercent)}%) ${happened}`

const RULES = {
  // Far below what opens a circuit, so nothing else would tell of it.
  callsFailing: { percent: 10, severity: "critical", says: share("calls", "failed") },
  callsCutOff: { percent: 10, severity: "critical", says: share("calls", "had no answer when their callers gave up") },
  // Only a warning, since work that takes minutes looks the same until its first answer.
  callsHanging: {
    percent: 10,
    severity: "warning",
    says: ({ failures }) => `after a minute or more with no answer, ${failures} more attempts began`
  },
  // A service that passes on its users' tokens always gets a few.
  callsUnauthorized: { percent: 25, severity: "critical", says: share("calls", "were denied access") },
  callsRefused: { percent: 1, severity: "critical", says: share("calls", "were refused") },
  requestsShed: { percent: 1, severity: "critical", says: share("requests", "were shed for want of CPU") },
  attemptsFailing: { percent: 10, severity: "warning", says: share("attempts", "failed") },
  // Many lookups find nothing. When hardly any call is accepted, the address or the API has probably changed.
  callsRejected: { percent: 90, severity: "warning", says: share("calls", "were rejected as bad requests") },
  wouldAct: {
    percent: 1,
    severity: "notice",
    says: ({ failures }) => `it only observes, and would have refused or timed out ${failures} times`
  }
} satisfies Partial<Record<Finding["reason"], Rule>>

export type Symptom = keyof typeof RULES

/** A finding, before it is known which policy it is about. */
export type Trouble = Pick<Finding, "key" | "message" | "reason" | "severity">

export const endingWith = (lastError: string | undefined): string =>
  lastError === undefined ? "" : `; the last error was ${JSON.stringify(lastError)}`

export const inSeconds = (millis: number): string => Duration.format(Duration.seconds(Math.round(millis / 1000)))

/** The same words go to the log, to health and to the live page. */
export const describeSymptom = (symptom: Symptom, tally: RecentCalls): string => {
  const period = inSeconds(tally.periodMillis)
  return `${RULES[symptom].says(tally)} in ${period}${endingWith(tally.lastError)}`
}

export interface SymptomsHost {
  readonly timer: Pick<Timer, "now">
  report(decision: Decision, span: undefined): void
}

const NONE: ReadonlyArray<never> = []

/** A symptom has a watch only from when it is seen until it is over, so calls pay nothing while all is well. */
export class Symptoms {
  private watches: ReadonlyArray<{ readonly reason: Symptom; readonly watch: FailureWatch }> = NONE
  private readonly host: SymptomsHost

  constructor(host: SymptomsHost) {
    this.host = host
  }

  /** Counts a call against its symptom, if it has one, and in favour of the policy for every other. */
  count(symptom: Symptom | undefined, cause?: string): void {
    const hasNoResult = symptom === "callsRefused" || symptom === "callsCutOff"
    for (const { reason: other, watch } of this.watches) {
      const isAboutResults = other !== "callsRefused" && other !== "callsCutOff"
      if (other === symptom || (hasNoResult && isAboutResults)) continue
      if (other === "attemptsFailing" && symptom === "callsFailing") watch.recordFailure(cause)
      else watch.recordSuccess()
    }
    if (symptom !== undefined) this.add(symptom, cause)
  }

  /** Counts something that is not the end of a call. */
  add(symptom: Symptom, cause: string | undefined): void {
    const watch = this.watchOf(symptom) ?? this.startWatching(symptom)
    watch.recordFailure(cause)
  }

  /** What the symptom says has stopped being true, so no calls are needed to show that it is over. */
  dismiss(symptom: Symptom): void {
    const watch = this.watchOf(symptom)
    this.watches = this.watches.filter(({ reason }) => reason !== symptom)
    watch?.end()
  }

  /** The latest period, if the symptom is a finding. */
  tally(symptom: Symptom): RecentCalls | undefined {
    return this.watchOf(symptom)?.current()
  }

  troubles(): ReadonlyArray<Trouble> {
    if (this.watches.length === 0) return NONE
    const troubles = this.watches.flatMap(({ reason, watch }) => {
      const tally = watch.current()
      if (tally === undefined || (reason === "attemptsFailing" && this.tally("callsFailing"))) return []
      const { severity } = RULES[reason]
      const isOver = severity === "critical" && watch.seemsOver()
      const calmFor = watch.calmFor()
      const message = describeSymptom(reason, tally) + (calmFor === undefined ? "" : ` (${inSeconds(calmFor)} ago)`)
      return { reason, severity: isOver ? "notice" : severity, message } as const
    })
    this.watches = this.watches.filter(({ watch }) => !watch.isIdle)
    return troubles
  }

  private watchOf(symptom: Symptom): FailureWatch | undefined {
    for (const { reason, watch } of this.watches) if (reason === symptom) return watch
    return undefined
  }

  private startWatching(reason: Symptom): FailureWatch {
    const { percent } = RULES[reason]
    const watch = new FailureWatch(percent, this.host.timer, (isFound, tally) => {
      const decision: Decision =
        reason === "callsFailing"
          ? { _tag: isFound ? "Failing" : "Recovered", ...tally }
          : { _tag: isFound ? "Found" : "Cleared", reason, message: describeSymptom(reason, tally) }
      this.host.report(decision, undefined)
    })
    this.watches = [...this.watches, { reason, watch }]
    return watch
  }
}
