/** In shorter names one letter is most of the name, as in "db" and "s3". */
const SHORTEST_WITH_TYPOS = 4

/** The same for camelCase, kebab-case and snake_case. */
export const plain = (key: string): string => key.replace(/[-_]/g, "").toLowerCase()

/**
 * Whether `written` is most likely `name` with a slip in it: another case or separator, or one letter added, dropped,
 * changed or swapped. A different number, as in "shard-2", makes a name of its own.
 */
export const isNearMiss = (written: string, name: string): boolean => {
  const [a, b] = [plain(written), plain(name)]
  if (a === b) return true
  if (b.length < SHORTEST_WITH_TYPOS || a.replace(/\d/g, "") === b.replace(/\d/g, "")) return false
  let at = 0
  while (a[at] === b[at]) at++
  const agreeAfter = (inA: number, inB: number): boolean => a.slice(at + inA) === b.slice(at + inB)
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at] && agreeAfter(2, 2)
  return isSwap || agreeAfter(1, 1) || agreeAfter(1, 0) || agreeAfter(0, 1)
}
