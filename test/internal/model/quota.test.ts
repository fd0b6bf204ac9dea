import { expect, it } from "vitest"
import { quotaNewsIn } from "../../../src/internal/model/verdict/quota.ts"

const NOW = Date.parse("2026-03-01T12:00:00Z")
const clock = { currentTimeMillisUnsafe: () => NOW }
const read = (headers: object) =>
  quotaNewsIn({ status: 200, headers }, 0, clock)?.readings.map(({ counts, limit, remaining, resetIn }) => [
    counts,
    limit,
    remaining,
    resetIn
  ])
const three = (pattern: string, ...values: Array<string>) =>
  Object.fromEntries(["limit", "remaining", "reset"].map((word, index) => [pattern.replace("*", word), values[index]]))

it.each([
  [three("x-ratelimit-*-requests", "60", "59", "1s"), ["calls", 60, 59, 1000]],
  [three("x-ratelimit-*-tokens", "150000", "149984", "6m0s"), ["units", 150_000, 149_984, 360_000]],
  [three("x-ratelimit-*-tokens", "9", "1", "100ms"), ["units", 9, 1, 100]],
  [three("x-ratelimit-*-requests", "9", "1", "1h2m59.5s"), ["calls", 9, 1, 3_779_500]],
  [three("anthropic-ratelimit-requests-*", "50", "49", "2026-03-01T12:00:02Z"), ["calls", 50, 49, 2000]],
  [three("anthropic-ratelimit-output-tokens-*", "8000", "0", "2026-03-01T13:01:00+01:00"), ["units", 8000, 0, 60_000]],
  [
    {
      ...three("anthropic-ratelimit-tokens-*", "9", "0", "2026-03-01T11:00:30Z"),
      date: "Sun, 01 Mar 2026 11:00:00 GMT"
    },
    ["units", 9, 0, 30_000]
  ],
  [{ "ratelimit-policy": '"a,b";q=100;w=60', ratelimit: '"a,b";r=50;t=30' }, ["calls", 100, 50, 30_000]],
  [{ "ratelimit-policy": '"up";q=99;qu="content-bytes";w=5', ratelimit: '"up"; r=1' }, ["units", 99, 1, 5000]],
  [
    { "ratelimit-policy": '"c";q=2;qu="concurrent-requests"', ratelimit: '"c";r=0;t=1, "day";r=5;t=9' },
    ["calls", undefined, 5, 9000]
  ],
  [{ ratelimit: "limit=100, remaining=50, reset=5" }, ["calls", 100, 50, 5000]],
  [three("ratelimit-*", "100, 100;w=60", "7", "12"), ["calls", 100, 7, 12_000]],
  [three("x-ratelimit-*", "5000", "4999", `${NOW / 1000 + 3600}`), ["calls", 5000, 4999, 3_600_000]],
  [new Headers(three("X-RateLimit-*", "10", "0", `${NOW + 250}`) as never), ["calls", 10, 0, 250]]
])("reads %o", (headers, expected) => expect(read(headers)).toEqual([expected]))

it.each([
  three("x-ratelimit-*-tokens", "-1", "-1", "0"),
  three("x-ratelimit-*-requests", "0", "0", "1s"),
  three("x-ratelimit-*", "10", "11", "5"),
  three("x-ratelimit-*", "10", "", "5"),
  three("x-ratelimit-*", "10", "NaN", "5"),
  three("x-ratelimit-*", "10", "0", "soon"),
  three("x-ratelimit-*", "10", "0", "-5"),
  three("x-ratelimit-*", "10", "0", "1e400"),
  three("x-ratelimit-*", "10", "0", "2026-13-45T99:00:00Z"),
  { "x-ratelimit-remaining-requests": "0" },
  { ratelimit: '"open;r=0;t=' },
  { ratelimit: '"a";r=0;t=5,'.repeat(1000) }
])("passes over malformed headers (%#)", (headers) => expect(read(headers)).toEqual([]))

it("passes over a header that is not text", () => {
  expect(read({ ratelimit: 5 })).toEqual([])
})

it("reads the later drafts' names for what remains and for how long", () => {
  expect(read({ ratelimit: '"day";a=7;w=30', "ratelimit-policy": '"day";q=100;w=86400' })).toEqual([
    ["calls", 100, 7, 30_000]
  ])
})

it("passes over a response that has sat in a cache", () => {
  const usedUp = { ratelimit: '"day";r=0;t=30' }
  expect(read({ ...usedUp, age: "600" })).toEqual([])
  expect(read({ ...usedUp, age: "0" })).toHaveLength(1)
})
