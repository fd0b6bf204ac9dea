/** Numbers as text, for the table, the page and the page's script. */
export const NONE = "-"

export const count = (value: number): string => Math.round(value).toLocaleString("en-US")

/** Rounded down, so that 100% means all. */
export const percent = (value: number | undefined): string =>
  value === undefined ? NONE : `${Math.floor(value * 10 + 1e-6) / 10}%`

/** A measured length of time, to three figures. */
export const time = (millis: number): string => {
  const rounded = Number(millis.toPrecision(3))
  return rounded < 1000 ? `${Number(rounded.toFixed(1))} ms` : `${Number((rounded / 1000).toPrecision(3))} s`
}

/** A point in the run, to the millisecond. */
export const moment = (millis: number): string => `${Math.round(millis) / 1000} s`

export const stretch = ({ from, until }: { readonly from: number; readonly until: number }): string =>
  `${moment(from)} to ${moment(until)}`
