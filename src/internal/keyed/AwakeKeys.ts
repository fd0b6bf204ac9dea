import { type Linked, List } from "../collections/List.ts"
import type { Core } from "../policy/Core.ts"
import type { Gate } from "../runner/Gate.ts"
import { RateGate } from "../sections/rateLimit/RateGate.ts"
import type { Key } from "./Key.ts"
import type { Members } from "./Members.ts"

/** A core takes several kilobytes. So only this many keys stay awake, or a tenth of the capacity if that is more. */
const MOST_AWAKE = 10_000

/** A key's core, and its place among those that have one. */
export class Awake implements Linked<Awake> {
  readonly key: Key
  readonly core: Core
  previous: Awake | undefined = undefined
  next: Awake | undefined = undefined

  constructor(key: Key, core: Core) {
    this.key = key
    this.core = core
  }
}

/** The keys that have a core, the least recently used first. No other has an open circuit or a call that waits. */
export class AwakeKeys {
  private readonly policy: Members
  private readonly list = new List<Awake>()
  private readonly most: number

  constructor(policy: Members, capacity: number) {
    this.policy = policy
    this.most = Math.max(MOST_AWAKE, capacity / 10)
  }

  cores(): Array<readonly [key: string, core: Core]> {
    const cores: Array<readonly [string, Core]> = []
    for (let each = this.list.first; each !== undefined; each = each.next) cores.push([each.key.name, each.core])
    return cores
  }

  /** A key's core. If the key is dormant it gets a new one, with `lastGate` if that is given. */
  wake(key: Key, now: number, lastGate?: Gate): Core {
    const { state } = key
    if (state instanceof Awake) return this.moveToBack(state).core
    const core = this.policy.makeCore(key, lastGate)
    if (state !== undefined) core.gate(RateGate)!.limit.adopt(state, now)
    // Two for one, so that the list shrinks again after a time when none could go.
    for (let tries = 0; tries < 2 && this.list.size >= this.most; tries++) this.lull(this.list.first!, now)
    this.list.push((key.state = new Awake(key, core)))
    return core
  }

  /** The key's core, if it has one, has no calls and will get no more. The policy keeps its counts. */
  drop({ state }: Key): void {
    if (state instanceof Awake && this.list.remove(state)) state.core.reporter.leave()
  }

  private lull(awake: Awake, now: number): void {
    const { core, key } = awake
    const { breaker } = core
    // A circuit that forgot each failure before the next would never open. But in an outage every key fails.
    const isKeptAwake = this.list.size < 2 * this.most && breaker?.isGoingBadly(now)
    if (key.users > 0 || isKeptAwake || (breaker?.keepFor(now) ?? 0) > 0) return void this.moveToBack(awake)
    this.drop(key)
    key.state = core.gate(RateGate)?.limit.handOver(now)
  }

  private moveToBack(awake: Awake): Awake {
    this.list.remove(awake)
    this.list.push(awake)
    return awake
  }
}
