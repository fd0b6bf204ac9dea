/** One chart on the page, and the words around it that give the values of an interval. */
import { stretch } from "../internal/report/format.ts"
import type { Chart } from "../internal/report/page/charts.ts"
import { format, Plot, type Range } from "./plot.ts"

export class Figure {
  readonly element: HTMLElement
  readonly chart: Chart
  readonly plot: Plot
  /** Lies exactly over the drawing, and takes the pointer. */
  readonly area: HTMLElement

  constructor(element: HTMLElement) {
    this.element = element
    this.chart = JSON.parse(element.dataset.chart!) as Chart
    this.area = this.all(".pointer")[0]!
    this.plot = new Plot(this.all(".plot")[0]!, this.chart)
  }

  /** Reports can differ in their intervals and their length, so there may be none. */
  intervalAt(time: number): (Range & { readonly index: number }) | undefined {
    const { edges } = this.chart
    const index = edges.findLastIndex((edge) => edge <= time)
    return index < 0 || index === edges.length - 1
      ? undefined
      : { index, from: edges[index]!, until: edges[index + 1]! }
  }

  draw(range: Range, peak: number): void {
    this.plot.draw(range, peak)
    // A name goes with the first of its incidents that is in view.
    for (const name of this.all(".name")) {
      const first = [...name.parentElement!.querySelectorAll<HTMLElement>(".mark")].find((mark) =>
        overlaps(mark, range)
      )
      name.hidden = first === undefined
      name.style.cssText = first?.style.cssText ?? ""
    }
  }

  /** Shows the values of the interval that holds `time`, or none. */
  read(time: number | undefined): void {
    const interval = time === undefined ? undefined : this.intervalAt(time)
    const labelsIn = (bands: Iterable<HTMLElement>): Array<string> => [
      ...new Set([...bands].filter((band) => interval && overlaps(band, interval)).map((band) => band.dataset.label!))
    ]
    this.mark(interval)
    this.all("time")[0]!.textContent = interval
      ? [stretch(interval), ...labelsIn(this.all(".incident"))].join(", ")
      : ""
    const cells = this.all(".legend b")
    for (const [line, { values }] of this.chart.lines.entries()) {
      const value = interval && values[interval.index]
      cells[line]!.textContent = value === undefined ? "" : value === null ? "-" : format(this.chart, value)
    }
    for (const lane of this.all("div.lane")) {
      lane.querySelector("b")!.textContent = labelsIn(lane.querySelectorAll<HTMLElement>(".band")).join(", then ")
    }
  }

  mark(range: Range | undefined): void {
    const band = this.all(".chosen")[0]!
    band.hidden = range === undefined
    band.style.cssText = range ? `--from:${range.from};--until:${range.until}` : ""
  }

  private all(selector: string): Array<HTMLElement> {
    return [...this.element.querySelectorAll<HTMLElement>(selector)]
  }
}

const overlaps = ({ style }: HTMLElement, { from, until }: Range): boolean =>
  Number(style.getPropertyValue("--from")) < until && Number(style.getPropertyValue("--until")) > from
