/** How the page writes names, numbers and times. */
export const nameOf = (policy: string, key: string | undefined): string =>
  key === undefined ? policy : `${policy} / ${key}`

export const count = (value: number): string => value.toLocaleString("en-US")

export const number = (value: number): string =>
  value.toLocaleString("en-US", { maximumSignificantDigits: value < 1 ? 2 : 3 })

export const time = (millis: number): string => {
  if (millis < 1000) return `${number(millis)} ms`
  return millis < 60_000 ? `${number(millis / 1000)} s` : `${number(millis / 60_000)} min`
}

/** With the date, if that is not the date of `now`. */
export const clockTime = (at: number, now = at): string => {
  const date = new Date(at)
  const isToday = date.toDateString() === new Date(now).toDateString()
  const day = isToday ? "" : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} `
  return day + date.toLocaleTimeString("en-GB")
}
