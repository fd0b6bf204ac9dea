import { type Entry, KeyTable } from "../collections/KeyTable.ts"
import { List } from "../collections/List.ts"
import type { Config } from "../config/Config.ts"
import type { Core } from "../policy/Core.ts"
import { Dormant } from "./Dormant.ts"

/** A core takes several kilobytes. So only this many keys stay awake, or a tenth of the capacity if that is more. */
const MOST_AWAKE = 10_000

export type Key = Entry<Awake | Dormant>

/** A key that has a core. */
class Awake {
  readonly entry: Key
  readonly core: Core
  previous: Awake | undefined = undefined
  next: Awake | undefined = undefined

  constructor(entry: Key, core: Core) {
    this.entry = entry
    this.core = core
  }
}

/** What the keys need of their policy. */
export interface KeysHost {
  makeCore(key: string, config: Config): Core
  /** The core has no calls, and will get no more. */
  drop(core: Core): void
  removed(key: string): void
}

/** A keyed policy's table. The keys that were used last are awake, and the rest are dormant. */
export class Keys {
  readonly table: KeyTable<Awake | Dormant>
  private readonly host: KeysHost
  /** The least recently used first. */
  private readonly awake = new List<Awake>()
  private readonly mostAwake: number

  constructor(capacity: number, idleAfter: number, host: KeysHost) {
    this.host = host
    this.mostAwake = Math.max(MOST_AWAKE, capacity / 10)
    this.table = new KeyTable<Awake | Dormant>(capacity, idleAfter, {
      keepFor: (value, now) => (value instanceof Awake ? value.core : value).keepFor(now),
      close: ({ key, value }) => {
        if (value instanceof Awake && this.awake.remove(value)) host.drop(value.core)
        host.removed(key)
      }
    })
  }

  /** The keys that are awake. No other has an open circuit or a call that waits. */
  cores(): Array<readonly [key: string, core: Core]> {
    const cores: Array<readonly [string, Core]> = []
    for (let each = this.awake.first; each !== undefined; each = each.next) cores.push([each.entry.key, each.core])
    return cores
  }

  /** A key's core. If the key is dormant it gets a new one, or `given`. */
  wake(entry: Key, now: number, given?: Core): Core {
    const { key, value } = entry
    if (value instanceof Awake) return this.moveToBack(value).core
    const core = given ?? this.host.makeCore(key, value.config)
    value.wakeInto(core, now)
    // Two for one, so that the list shrinks again after a time when none could go.
    for (let tries = 0; tries < 2 && this.awake.size >= this.mostAwake; tries++) this.lull(this.awake.first!, now)
    this.awake.push((entry.value = new Awake(entry, core)))
    return core
  }

  private lull(awake: Awake, now: number): void {
    const { core, entry } = awake
    // A circuit that forgot each failure before the next would never open. But in an outage every key fails.
    const isKeptAwake = this.awake.size < 2 * this.mostAwake && core.breaker?.isGoingBadly(now)
    const dormant = entry.users > 0 || isKeptAwake ? undefined : Dormant.of(core, now)
    if (dormant === undefined) return void this.moveToBack(awake)
    entry.value = dormant
    this.awake.remove(awake)
    this.host.drop(core)
  }

  private moveToBack(awake: Awake): Awake {
    this.awake.remove(awake)
    this.awake.push(awake)
    return awake
  }
}
