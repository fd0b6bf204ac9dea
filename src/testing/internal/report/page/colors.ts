/** Colours that read well on both a light and a dark page. */
export const GREEN = "#3a9d6e"
export const BLUE = "#3f82dc"
export const SKY = "#7cc4e0"
export const RED = "#d1413c"
export const AMBER = "#eda63a"
export const GREY = "#9aa2b1"
export const SLATE = "#7b8494"
const PURPLE = "#9b6fd0"
const YELLOW = "#d6c84a"
const PINK = "#e58bb0"
const BROWN = "#8a6247"

/** Past the end of `first`, each hue is a golden angle from the last, so that none comes twice. */
const series =
  (...first: ReadonlyArray<string>) =>
  (index: number): string =>
    first[index] ?? `hsl(${((index * 137.508) % 360).toFixed(1)} 60% ${[36, 68, 52][index % 3]}%)`

/** For replicas, services, kinds and tenants. */
export const colorOfName = series(BLUE, AMBER, GREEN, PURPLE, RED, SKY, BROWN, PINK, YELLOW, SLATE)

const OWN_ERRORS = new Map([
  ["Timeout", RED],
  ["CircuitOpen", AMBER],
  ["BulkheadFull", PURPLE],
  ["RateLimited", YELLOW]
])
const otherError = series("#8f2d3b", PINK, BROWN, SLATE)

/** The toolkit's own errors have the same colour in every report. */
export const colorOfError = (tag: string, tags: ReadonlyArray<string>): string =>
  OWN_ERRORS.get(tag) ?? otherError(tags.filter((other) => !OWN_ERRORS.has(other)).indexOf(tag))
