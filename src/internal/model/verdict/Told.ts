import * as Context from "effect/Context"
import type { Ending } from "../Ending.ts"

/**
 * What the user's own rules said of the errors and bad values inside one run of a fallback. It lasts no longer than that
 * run, because an error is often a shared constant, which another policy may judge differently.
 */
export class Told {
  private readonly outer: Told | undefined
  private endings: WeakMap<object, Ending> | undefined = undefined

  constructor(outer: Told | undefined) {
    this.outer = outer
  }

  note(failure: object, ending: Ending): void {
    this.endings ??= new WeakMap()
    this.endings.set(failure, ending)
    this.outer?.note(failure, ending)
  }

  endingOf(failure: unknown): Ending | undefined {
    return this.endings?.get(failure as object)
  }
}

export const CurrentTold = Context.Reference<Told | undefined>("effect-resilience/Told", {
  defaultValue: () => undefined
})
