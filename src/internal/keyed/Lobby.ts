/** Where calls with `wait: true` stay while a keyed policy has no room for their key. */
import { WaitQueue } from "../collections/WaitQueue.ts"
import type { Config } from "../config/Config.ts"
import { type Applicant, Blocked, type Gate } from "../runner/Gate.ts"
import { Wait } from "../time/Wait.ts"
import type { Core } from "../policy/Core.ts"

/** One key's core, which is kept until `release` is called. */
export interface Pinned {
  readonly host: Core
  readonly release: () => void
}

/** What the lobby needs of its keyed policy. */
export interface LobbyHost {
  makeCore(key: string, config: Config, lastGate: Gate): Core
  /** Puts a core in the table of keys, if there is room. */
  seat(key: string, core: Core): Pinned | undefined
  /** A core that never got into the table has no calls left. */
  drop(core: Core): void
  /** When time alone may make room. */
  nextRoomAt(): number
  addWaiting(calls: number): void
}

/**
 * A key that waits gets its core at once, with one more gate, which opens when the key is in the table. So its calls
 * stand in line, and meet their deadlines, as they do at any other gate.
 */
export class Lobby {
  readonly guests = new Map<string, Guest>()
  readonly queue = new WaitQueue()
  readonly host: LobbyHost

  constructor(host: LobbyHost) {
    this.host = host
  }

  pin(key: string, config: Config): Pinned {
    const guest = this.guests.get(key) ?? new Guest(key, config, this)
    this.guests.set(key, guest)
    return guest.pin()
  }

  /** Lets keys in for as long as there is room. */
  readonly serve = (): void => {
    const { host, queue } = this
    queue.serve(() => {
      const first = queue.first() as GuestWait
      if (first.guest.trySeat(first)) return true
      first.remind(host.nextRoomAt(), this.serve)
      return false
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

/** A key that is waiting for a place in the table, and the gate at which its calls wait. */
class Guest implements Gate<GuestWait | Guest> {
  readonly core: Core
  private readonly key: string
  private readonly lobby: Lobby
  /** At most one for each priority, since only the front of a line comes to a gate. */
  private readonly waits = new Set<GuestWait>()
  private calls = 0
  private seat: Pinned | undefined = undefined

  constructor(key: string, config: Config, lobby: Lobby) {
    this.key = key
    this.lobby = lobby
    this.core = lobby.host.makeCore(key, config, this)
  }

  pin(): Pinned {
    this.calls++
    this.lobby.host.addWaiting(1)
    return { host: this.core, release: () => this.unpin() }
  }

  admit(applicant: Applicant, held: GuestWait | Guest | undefined): Guest | Blocked<GuestWait | Guest> {
    if (held instanceof GuestWait) this.waits.delete(held)
    if (this.seat !== undefined) return this
    const { lobby } = this
    const wait = new GuestWait(this, applicant, lobby.queue)
    this.waits.add(wait)
    lobby.queue.push(wait)
    lobby.serve()
    return Blocked.until(wait.untilOver(), wait)
  }

  withdraw(permit: GuestWait | Guest): void {
    if (!(permit instanceof GuestWait)) return
    this.waits.delete(permit)
    permit.withdraw()
    // Only the first in the queue has an alarm for when there is room, and this may have been the first.
    this.lobby.serve()
  }

  trySeat(first: GuestWait): boolean {
    const { guests, host } = this.lobby
    this.seat = host.seat(this.key, this.core)
    if (this.seat === undefined) return false
    guests.delete(this.key)
    host.addWaiting(-this.calls)
    // This key's other priorities go in too. Behind another key, they would keep the place that it is waiting for.
    for (const wait of this.waits) if (wait !== first && wait.result === undefined) wait.grant("later")
    return true
  }

  private unpin(): void {
    const { guests, host } = this.lobby
    if (this.seat === undefined) host.addWaiting(-1)
    if (--this.calls > 0) return
    if (this.seat !== undefined) return this.seat.release()
    guests.delete(this.key)
    host.drop(this.core)
  }
}
