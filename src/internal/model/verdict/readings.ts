/** What a provider's headers say about its quotas. A header that is malformed is passed over. */
import type { Reading } from "../QuotaNews.ts"
import type { Headers } from "./Facts.ts"
import type { WallClock } from "./Judgement.ts"

/** Three headers that tell of one quota. */
interface Family extends Pick<Reading, "counts" | "isGradual"> {
  /** What remains is rounded to the nearest multiple of this. */
  readonly roundedTo?: number
  readonly limit: string
  readonly remaining: string
  readonly reset: string
}

const family = (pattern: string, kind: Pick<Family, "counts" | "isGradual" | "roundedTo">): Family => ({
  ...kind,
  limit: pattern.replace("*", "limit"),
  remaining: pattern.replace("*", "remaining"),
  reset: pattern.replace("*", "reset")
})

const FAMILIES: ReadonlyArray<Family> = [
  // OpenAI
  family("x-ratelimit-*-requests", { counts: "calls", isGradual: true }),
  family("x-ratelimit-*-tokens", { counts: "units", isGradual: true }),
  family("anthropic-ratelimit-requests-*", { counts: "calls", isGradual: true }),
  ...["tokens", "input-tokens", "output-tokens"].map((kind) =>
    family(`anthropic-ratelimit-${kind}-*`, { counts: "units", isGradual: true, roundedTo: 1000 })
  ),
  // Early drafts of the IETF's fields, and GitHub
  family("ratelimit-*", { counts: "calls", isGradual: false }),
  family("x-ratelimit-*", { counts: "calls", isGradual: false })
]

const NUMBER = /^\d{1,15}(\.\d{1,9})?$/
const GO_DURATION = /^(\d{1,15}(\.\d{1,9})?(h|ms|m|s|[uµ]s|ns)){1,4}$/
const GO_UNITS: Readonly<Record<string, number>> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 }
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/i
/** No window lasts 30 years, so a larger number is a time since 1970: in seconds, or from the second in milliseconds. */
const EPOCH_SECONDS = 1e9
const EPOCH_MILLIS = 1e12
/** A `Date` header counts whole seconds and takes time to arrive, so a smaller difference is no sign of a wrong clock. */
const CLOCK_TOLERANCE = 2000
const LONGEST_FIELD = 1000

export const readingsIn = (headers: Headers, clock: WallClock): ReadonlyArray<Reading> => {
  // A response from a cache tells of a quota as it once was, and perhaps of somebody else's.
  if (Number(headers["age"]) > 0) return []
  const readings = ietfReadings(headers)
  for (const { counts, isGradual, limit, remaining, reset, roundedTo } of FAMILIES) {
    if (headers[remaining] === undefined) continue
    const told = countOf(headers[remaining]) ?? NaN
    readings.push({
      name: remaining,
      counts,
      isGradual,
      // Early drafts put the policies after the limit: `100, 100;w=60`.
      limit: countOf(headers[limit]?.split(/[,;]/, 1)[0]),
      remaining: roundedTo && told % roundedTo === 0 ? Math.max(0, told - roundedTo / 2) : told,
      resetIn: resetOf(headers[reset]?.trim() ?? "", headers, clock)
    })
  }
  return readings.filter(isSound)
}

const isSound = ({ limit, remaining, resetIn }: Reading): boolean =>
  resetIn >= 0 && remaining >= 0 && (limit === undefined || (limit >= 1 && remaining <= limit))

const countOf = (text: string | undefined): number | undefined =>
  text !== undefined && NUMBER.test(text.trim()) ? Number(text) : undefined

/** Milliseconds from now, or `NaN`. */
const resetOf = (text: string, headers: Headers, clock: WallClock): number => {
  if (GO_DURATION.test(text)) {
    const parts = [...text.matchAll(/([\d.]+)([^\d.]+)/g)]
    return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * (GO_UNITS[unit!] ?? 0), 0)
  }
  const number = countOf(text) ?? NaN
  if (number < EPOCH_SECONDS) return number * 1000
  const at = RFC_3339.test(text) ? Date.parse(text) : number < EPOCH_MILLIS ? number * 1000 : number
  const ours = clock.currentTimeMillisUnsafe()
  const theirs = Date.parse(headers["date"] ?? "")
  return Math.max(0, at - (Math.abs(ours - theirs) > CLOCK_TOLERANCE ? theirs : ours))
}

/**
 * `RateLimit: "name";r=50;t=30` with `RateLimit-Policy: "name";q=100;w=60`. Later drafts say `a` and `w` for `r` and `t`,
 * and draft 7 has `limit=, remaining=, reset=`.
 */
const ietfReadings = (headers: Headers): Array<Reading> => {
  const field = headers["ratelimit"]
  if (field === undefined) return []
  const policies = itemsOf(headers["ratelimit-policy"] ?? "")
  const items = /^\s*(limit|remaining|reset)=/.test(field) ? itemsOf(`;${field.replaceAll(",", ";")}`) : itemsOf(field)
  return [...items].flatMap(([name, item]): Array<Reading> => {
    const policy = policies.get(name)
    const unit = policy?.get("qu") ?? "request"
    // A bound on concurrent requests is a bulkhead's business.
    if (unit.includes("concurrent")) return []
    const reading: Reading = {
      name: `ratelimit ${name}`,
      counts: unit.includes("request") ? "calls" : "units",
      isGradual: false,
      limit: countOf(policy?.get("q") ?? item.get("limit")),
      remaining: countOf(item.get("r") ?? item.get("a") ?? item.get("remaining")) ?? NaN,
      resetIn: (countOf(item.get("t") ?? item.get("w") ?? item.get("reset") ?? policy?.get("w")) ?? NaN) * 1000
    }
    return [reading]
  })
}

/** The parameters of each item of a structured list, by the item's name. */
const itemsOf = (field: string): ReadonlyMap<string, ReadonlyMap<string, string>> => {
  const items = field.length > LONGEST_FIELD ? [] : (field.match(/(?:"[^"]*"|[^,"])+/g) ?? [])
  return new Map(
    items.map((item) => {
      const [, name = "", parameters = ""] = /^\s*("[^"]*"|[^;]*)(.*)$/.exec(item) ?? []
      const pairs = [...parameters.matchAll(/;\s*(\w+)=([^;]*)/g)]
      return [name.trim(), new Map(pairs.map(([, key, value]) => [key!, value!]))]
    })
  )
}
