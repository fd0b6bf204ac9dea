import type { Reply } from "./protocol.ts"

/** A new setting reaches all instances within this time. */
const ROLLOUT = 60_000

/** Notices when instances go on disagreeing about a shared limit. */
export class Ceilings {
  /** By name. `Infinity` once the difference has been reported. */
  private readonly warnAt = new Map<string, number>()

  /** Returns the warnings that are due. */
  compare(own: Readonly<Record<string, number>>, ranges: Reply["ceilings"], now: number): ReadonlyArray<string> {
    const warnings: Array<string> = []
    for (const [name, { highest, lowest }] of Object.entries(ranges)) {
      const warnAt = this.warnAt.get(name) ?? now + ROLLOUT
      if (lowest === highest) this.warnAt.delete(name)
      else if (now < warnAt) this.warnAt.set(name, warnAt)
      else {
        this.warnAt.set(name, Infinity)
        warnings.push(
          `for ${ROLLOUT / 1000} s its instances have had a ${name} from ${lowest} to ${highest} (${own[name]} here), and only the highest bounds the fleet. Give them all the same, or give each service its own prefix`
        )
      }
    }
    return warnings
  }
}
