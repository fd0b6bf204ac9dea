/** What a reload did to one policy, in words for the log. */
import * as Duration from "effect/Duration"
import * as Equal from "effect/Equal"
import type { Config } from "../config/Config.ts"
import { changesBetween, settingsOf } from "../config/inForce.ts"
import { type Origin, originsIn, parentOf, valuesIn } from "../config/sources.ts"
import type { Resolved } from "./reading.ts"

export const describeChanges = (before: Config, after: Config): ReadonlyArray<string> =>
  changesBetween(before, after).map(({ from = "unset", option, to = "unset" }) => `${option} ${from} -> ${to}`)

/** The edits that have no effect, because a later source sets the same option. */
export const describeOverridden = (before: Resolved, after: Resolved, config: Config): ReadonlyArray<string> => {
  const settings = settingsOf(config)
  const originOf = originsIn(after.options)
  const optionsAt = (path: string): ReadonlyArray<string> => {
    const options = Object.keys(settings).filter((option) => option === path || option.startsWith(`${path}.`))
    // A window of time leaves no `window.calls` in force.
    return options.length > 0 || path === "" ? options : optionsAt(parentOf(path))
  }
  return after.layers.flatMap(([overrides, origin], layer) => {
    const old = valuesIn(before.layers[layer]![0])
    const edits = [...valuesIn(overrides)].filter(([path, value]) => !Equal.equals(value, old.get(path)))
    return edits.flatMap(([path, value]) => {
      const winner = optionsAt(path).find((option) => originOf(option) !== origin)
      if (winner === undefined) return []
      const written = Duration.isDuration(value) ? Duration.format(value) : String(value)
      const inForce = `${winner === path ? "" : `${winner} `}${settings[winner]!.value}`
      return [`${path} ${written} loses to ${inForce} from ${nameOf(originOf(winner))}`]
    })
  })
}

const nameOf = ({ file, source }: Origin): string => (file === undefined ? `the ${source}` : JSON.stringify(file))
