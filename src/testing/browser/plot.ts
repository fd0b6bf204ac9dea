/** Draws a chart's lines and axes. Everything else in a figure is plain markup. */
import uPlot from "uplot"
import { moment, percent, time } from "../internal/report/format.ts"
import type { Chart, Line } from "../internal/report/page/charts.ts"

export interface Range {
  readonly from: number
  readonly until: number
}

/** A canvas cannot follow the style sheet, so it asks for the colour each time that it is drawn. */
const muted = (): string => getComputedStyle(document.body).getPropertyValue("--muted")
const AXIS = { stroke: muted, font: "11px system-ui", ticks: { show: false }, gap: 2 }
const GRID = { stroke: "#80889626", width: 1 }
/** The room around the drawing, in pixels. `.area` in page.css has the same, but reaches the top. */
const MARGINS = { top: 5, left: 52, right: 18, bottom: 20 }
/** A logarithmic axis has no zero, so anything less is drawn here. */
const FLOOR = 1

export const format = ({ unit }: Chart, value: number): string => {
  if (unit === undefined) return value.toLocaleString("en-US", { maximumFractionDigits: value < 1 ? 3 : 1 })
  return unit === "time" ? time(value) : percent(value)
}

/** The heights to draw each line at. The last is repeated, to carry its step to the end. */
const heightsOf = ({ lines, shape }: Chart): Array<Array<number | null>> =>
  lines.map(({ values }, line) =>
    [...values.keys(), values.length - 1].map((index) => {
      if (shape === "stack") return lines.slice(0, line + 1).reduce((sum, below) => sum + below.values[index]!, 0)
      const value = values[index] ?? null
      return shape === "logarithmic" && value !== null ? Math.max(value, FLOOR) : value
    })
  )

export class Plot {
  private readonly chart: Chart
  private readonly box: HTMLElement
  private readonly heights: Array<Array<number | null>>
  private readonly plot: uPlot
  private view = { from: 0, until: 1, top: 1 }

  constructor(box: HTMLElement, chart: Chart) {
    this.chart = chart
    this.box = box
    this.heights = heightsOf(chart)
    // A stack is drawn from its top down, each area over the last.
    const inOrder = <T>(items: ReadonlyArray<T>): ReadonlyArray<T> =>
      chart.shape === "stack" ? items.toReversed() : items
    const options = { ...this.options(), series: [{}, ...inOrder(chart.lines).map((line) => this.series(line))] }
    this.plot = new uPlot(options, [[...chart.edges], ...inOrder(this.heights)], box)
  }

  /** The highest point in a range. A ceiling far above the rest is cut off, so that it does not flatten them. */
  peak({ from, until }: Range): number {
    const { edges, lines } = this.chart
    const peaks = this.heights.map((heights) =>
      heights.reduce<number>(
        (most, height, at) => (edges[at]! < until && edges[at + 1]! > from ? Math.max(most, height ?? 0) : most),
        0
      )
    )
    const solid = Math.max(0, ...peaks.filter((_, line) => !lines[line]!.isCeiling))
    return Math.min(2.5 * solid, Math.max(0, ...peaks))
  }

  /** Draws at once, at the present size, since a browser that is about to print does not wait. */
  draw(range: Range, peak: number): void {
    this.view = { ...range, top: this.chart.unit === "percent" ? 100 : Math.max(1, peak) }
    this.plot.batch(() => {
      this.plot.setSize(this.size())
      this.plot.setData(this.plot.data)
    })
  }

  private size(): { width: number; height: number } {
    return { width: this.box.clientWidth, height: this.box.clientHeight }
  }

  private series({ color, isCeiling }: Line): uPlot.Series {
    const stroke = { width: isCeiling ? 1 : 1.5, dash: isCeiling ? [4, 3] : [] }
    return {
      stroke: color,
      points: { show: false },
      paths: uPlot.paths.stepped!({ align: 1 }),
      ...(this.chart.shape === "stack" ? { fill: color, width: 0 } : stroke)
    }
  }

  private options(): Omit<uPlot.Options, "series"> {
    const { chart } = this
    const isLogarithmic = chart.shape === "logarithmic"
    return {
      ...this.size(),
      padding: [MARGINS.top, MARGINS.right, 0, MARGINS.left * Number(chart.lines.length === 0)],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, range: () => [this.view.from, this.view.until] },
        y: isLogarithmic
          ? { distr: 3, range: () => [0.8 * FLOOR, 2 * this.view.top] }
          : { range: () => [-0.02 * this.view.top, 1.1 * this.view.top] }
      },
      axes: [
        { ...AXIS, grid: GRID, size: MARGINS.bottom, values: (_, ticks) => ticks.map(moment) },
        {
          ...AXIS,
          show: chart.lines.length > 0,
          grid: { ...GRID, show: !isLogarithmic },
          size: MARGINS.left,
          space: 24,
          filter: (_, ticks) => ticks.map((tick) => (!isLogarithmic || Math.log10(tick) % 1 === 0 ? tick : null)),
          values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : format(chart, tick)))
        }
      ]
    }
  }
}
