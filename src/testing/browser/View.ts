/** What all the charts share: the stretch of time that they show, and the moment that they give the values of. */
import { stretch } from "../internal/report/format.ts"
import { Figure } from "./Figure.ts"
import type { Range } from "./plot.ts"

export class View {
  readonly figures: ReadonlyArray<Figure>
  readonly whole: Range
  range: Range
  time: number | undefined = undefined
  private readonly main: HTMLElement
  private readonly rows: ReadonlyArray<ReadonlyArray<Figure>>

  constructor(main: HTMLElement) {
    this.main = main
    this.rows = [...main.querySelectorAll(".row")].map((row) =>
      [...row.querySelectorAll("figure")].map((element) => new Figure(element))
    )
    this.figures = this.rows.flat()
    this.range = this.whole = { from: 0, until: Math.max(...this.figures.map(({ chart }) => chart.edges.at(-1)!)) }
  }

  /** A range that reaches past an end of the run is moved back inside it. */
  zoom({ from, until }: Range): void {
    const length = Math.min(until - from, this.whole.until)
    const start = Math.max(0, Math.min(from, this.whole.until - length))
    this.range = { from: start, until: start + length }
    const notice = this.main.querySelector<HTMLElement>(".zoomed")!
    notice.hidden = length === this.whole.until
    notice.querySelector("span")!.textContent = `Showing ${stretch(this.range)}`
    this.draw()
  }

  read(time: number | undefined): void {
    this.time = time
    for (const figure of this.figures) figure.read(time)
  }

  /** The charts of a row have one scale, so that the eye can compare them. */
  draw(): void {
    const { range } = this
    this.main.style.cssText = `--start:${range.from};--length:${range.until - range.from}`
    for (const row of this.rows) {
      const peak = Math.max(...row.map(({ plot }) => plot.peak(range)))
      for (const figure of row) figure.draw(range, peak)
    }
  }
}
