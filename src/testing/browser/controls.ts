/** Reading and zooming, by mouse, touch or keyboard. */
import type { Figure } from "./Figure.ts"
import type { Range } from "./plot.ts"
import type { View } from "./View.ts"

/** A shorter drag is a click or a tap, in pixels. */
const SHORTEST_DRAG = 6
/** Takes a time at the end of an interval back inside it, in milliseconds. */
const HAIR = 1e-4

const within = ({ from, until }: Range, time: number): number => Math.max(from, Math.min(time, until - HAIR))

/** From the start of the interval at one time to the end of that at the other. */
const wholeIntervals = (figure: Figure, ...times: [number, number]): Range => {
  const [from, until] = [Math.min(...times), Math.max(...times)]
  return { from: figure.intervalAt(from)?.from ?? from, until: figure.intervalAt(until)?.until ?? until }
}

export const followPointer = (view: View, figure: Figure): void => {
  const { area } = figure
  let pressed: PointerEvent | undefined
  const timeOf = ({ clientX }: PointerEvent): number => {
    const { left, width } = area.getBoundingClientRect()
    const { from, until } = view.range
    return within(view.range, from + ((until - from) * (clientX - left)) / width)
  }
  const dragged = (event: PointerEvent): Range | undefined =>
    pressed && Math.abs(event.clientX - pressed.clientX) >= SHORTEST_DRAG
      ? wholeIntervals(figure, timeOf(pressed), timeOf(event))
      : undefined
  const point = (event: PointerEvent): void => {
    view.read(timeOf(event))
    const range = dragged(event)
    if (range) for (const each of view.figures) each.mark(range)
  }

  area.onpointermove = point
  area.onpointerdown = (event) => {
    if (event.button !== 0) return
    area.setPointerCapture(event.pointerId)
    point((pressed = event))
  }
  area.onpointerup = (event) => {
    const range = dragged(event)
    pressed = undefined
    if (range) view.zoom(range)
    point(event)
  }
  area.onpointercancel = () => {
    pressed = undefined
    view.read(undefined)
  }
  // A finger leaves as it lifts, and what it tapped should stay to be read.
  area.onpointerleave = ({ pointerType }) => pointerType === "touch" || view.read(undefined)
  area.ondblclick = () => view.zoom(view.whole)
}

export const followKeys = (view: View, figure: Figure): void => {
  const own = { from: 0, until: figure.chart.edges.at(-1)! }
  const current = (): Range => figure.intervalAt(within(own, view.time ?? view.range.from))!
  /** Brings the time into view if it is not. */
  const go = (wanted: number): void => {
    view.read(within(own, wanted))
    const { from, until } = view.range
    const shift = Math.min(0, current().from - from) || Math.max(0, current().until - until)
    if (shift !== 0) view.zoom({ from: from + shift, until: until + shift })
  }
  const scale = (factor: number): void => {
    const { from, until } = current()
    const half = Math.max(until - from, factor * (view.range.until - view.range.from)) / 2
    view.zoom({ from: (from + until) / 2 - half, until: (from + until) / 2 + half })
  }
  const page = (): number => Math.max((view.range.until - view.range.from) / 10, current().until - current().from)
  const keys: Record<string, () => void> = {
    ArrowLeft: () => go(current().from - HAIR),
    ArrowRight: () => go(current().until),
    PageUp: () => go(current().from - page()),
    PageDown: () => go(current().from + page()),
    Home: () => go(view.range.from),
    End: () => go(view.range.until - HAIR),
    "+": () => scale(0.5),
    "=": () => scale(0.5),
    "-": () => scale(2)
  }

  const { element } = figure
  element.onkeydown = (event) => {
    // With a modifier, these keys are the browser's.
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return
    event.preventDefault()
    keys[event.key]!()
  }
  // Every chart changes at each step, and a screen reader should speak only of the one that has the focus.
  element.onfocus = () => {
    Object.assign(element, { ariaLive: "polite", ariaAtomic: "true" })
    view.read(view.time ?? view.range.from)
  }
  element.onblur = () => (element.ariaLive = null)
}
