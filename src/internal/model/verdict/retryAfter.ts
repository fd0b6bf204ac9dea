/** The wait that a response asks for in so many words. */
import type { WallClock } from "./Judgement.ts"

/** The three forms of RFC 9110. `Date.parse` alone would find a date in "soon 5". */
const HTTP_DATE = /^[A-Z][a-z]{2,8},? [\w -]{5,12} \d\d:\d\d:\d\d (GMT|\d{4})$/

const DECIMAL = /^\d+(\.\d+)?$/

const IN_MILLIS = ["retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after", "grpc-retry-pushback-ms"]

/** Milliseconds, or 0 if the headers are missing or malformed. */
export const retryAfterIn = (headers: Readonly<Record<string, string | undefined>>, clock: WallClock): number => {
  // Those who send both round `Retry-After` up to a second.
  const millis =
    IN_MILLIS.map((name) => headers[name])
      .find(Boolean)
      ?.trim() ?? ""
  if (DECIMAL.test(millis)) return Number(millis)
  const text = headers["retry-after"]?.trim() ?? ""
  if (DECIMAL.test(text)) return Number(text) * 1000
  const at = HTTP_DATE.test(text) ? Date.parse(text.endsWith("GMT") ? text : `${text} GMT`) : NaN
  return Number.isNaN(at) ? 0 : Math.max(0, at - clock.currentTimeMillisUnsafe())
}
