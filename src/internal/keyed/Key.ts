import { Entry } from "../collections/KeyTable.ts"
import type { Config } from "../config/Config.ts"
import { Meters } from "../sections/rateLimit/machines/Meters.ts"
import { Awake } from "./AwakeKeys.ts"

/** One key of a keyed policy. */
export class Key extends Entry {
  config: Config
  /** A key that is dormant has only what its rate limit has counted, which is under a tenth of the size of a core. */
  state: Awake | Meters | undefined

  constructor(name: string, config: Config, isCoarse: boolean, now: number) {
    super(name)
    this.config = config
    this.state = config.rateLimit && new Meters(config.rateLimit, now)
    if (isCoarse) this.state?.coarsen()
  }

  configure(config: Config, now: number): void {
    if (config === this.config) return
    this.config = config
    if (this.state instanceof Awake) this.state.core.reconfigure(config)
    else this.state?.configure(config.rateLimit!, 1, now)
  }

  keepFor(now: number): number {
    return (this.state instanceof Awake ? this.state.core : this.state)?.keepFor(now) ?? 0
  }
}
