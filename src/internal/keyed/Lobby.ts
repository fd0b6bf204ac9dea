/** Where calls with `wait: true` stay while a keyed policy has no room for their key. */
import { WaitQueue } from "../collections/WaitQueue.ts"
import { type Applicant, Blocked, type Gate } from "../runner/Gate.ts"
import { SHORTEST_WAIT } from "../time/Timer.ts"
import { Wait } from "../time/Wait.ts"
import type { Key } from "./Key.ts"
import type { Members } from "./Members.ts"

/**
 * A key that waits is awake like any other, with one more gate, which opens when the key is in the table. So its calls
 * stand in line, meet their deadlines and are counted as they are at any other gate.
 */
export class Lobby {
  readonly keys = new Map<string, Key>()
  readonly queue = new WaitQueue()
  private readonly policy: Members

  constructor(policy: Members) {
    this.policy = policy
  }

  /** Gives the gate at which the key's calls wait. */
  add(key: Key): Gate {
    this.keys.set(key.name, key)
    return new Guest(key, this)
  }

  /** Lets keys in for as long as there is room. */
  readonly serve = (now: number): void => {
    const { policy, queue } = this
    queue.serve((waiter) => {
      const first = waiter as GuestWait
      const { key, waits } = first.guest
      if (!policy.seat(key)) {
        first.remind(Math.max(policy.table.nextFreeAt, now + SHORTEST_WAIT), this.serve)
        return false
      }
      // This key's other priorities go in too. Behind another key, they would keep the place that it is waiting for.
      for (const wait of waits) if (wait !== first && wait.result === undefined) wait.grant("later")
      waits.clear()
      return true
    })
  }
}

class GuestWait extends Wait {
  readonly guest: Guest

  constructor(guest: Guest, applicant: Applicant, queue: WaitQueue) {
    super(applicant, queue, applicant.deadlineAt)
    this.guest = guest
  }
}

/** The gate of a key that has had to wait for a place in the table. */
class Guest implements Gate<GuestWait | true> {
  readonly key: Key
  /** At most one for each priority, since only the front of a line comes to a gate. */
  readonly waits = new Set<GuestWait>()
  private readonly lobby: Lobby

  constructor(key: Key, lobby: Lobby) {
    this.key = key
    this.lobby = lobby
  }

  admit(applicant: Applicant, _held: unknown, now: number): true | Blocked<GuestWait> {
    const { key, lobby } = this
    if (!lobby.keys.has(key.name)) return true
    const wait = new GuestWait(this, applicant, lobby.queue)
    this.waits.add(wait)
    lobby.queue.push(wait)
    lobby.serve(now)
    return Blocked.until(wait.untilOver(), wait)
  }

  withdraw(permit: GuestWait | true, _: Applicant, _error: unknown, now: number): void {
    if (permit === true) return
    this.waits.delete(permit)
    permit.withdraw()
    // Only the first in the queue has an alarm for when there is room, and this may have been the first.
    this.lobby.serve(now)
  }
}
