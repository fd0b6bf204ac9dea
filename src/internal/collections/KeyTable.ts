import { Alarm, AlarmHeap } from "./AlarmHeap.ts"
import { List } from "./List.ts"

/** An alarm at `Infinity` is one that is not set. */
const FOR_EVER = Number.MAX_VALUE

/** A key's place in the table. As an alarm, it is due when a key that had to be kept may go. */
export abstract class Entry extends Alarm {
  readonly name: string
  users = 1
  usedAt = 0
  /** A key is regular from its second use. */
  standing: "new" | "regular" | "spared" = "new"
  previous: this | undefined = undefined
  next: this | undefined = undefined

  constructor(name: string) {
    super()
    this.name = name
  }

  /** For how much longer it must be kept, though nobody is using it. */
  abstract keepFor(now: number): number

  /** The table looks at its alarms when it needs room, so no timer ever rings one. */
  ring(): void {}
}

/**
 * A bounded map that drops its least recently used key. An entry is in use, or in one of `unused`, `kept` and
 * `spared`, so finding room never walks past entries that cannot go.
 */
export class KeyTable<E extends Entry> {
  readonly entries = new Map<string, E>()
  readonly capacity: number
  evicted = 0
  private readonly idleAfter: number
  private readonly onEvict: (entry: E) => void
  private readonly unused = new List<E>()
  /** Regular keys that new ones would have pushed out. A flood of keys that are used once cannot take their places. */
  private readonly spared = new List<E>()
  private readonly mostSpared: number
  private readonly kept = new AlarmHeap()

  constructor(capacity: number, idleAfter: number, onEvict: (entry: E) => void) {
    this.capacity = capacity
    this.mostSpared = Math.floor(capacity / 10)
    this.idleAfter = idleAfter
    this.onEvict = onEvict
  }

  /** Keeps the key, if it is there, until `release`. */
  acquire(name: string): E | undefined {
    const entry = this.entries.get(name)
    if (entry === undefined) return undefined
    if (entry.users++ === 0) this.unlist(entry)
    entry.standing = "regular"
    return entry
  }

  /** Whether a key may be added. Those that are known have as much room again, which a flood of others cannot take. */
  makeRoom(isKnown: boolean, now: number): boolean {
    const { capacity, entries } = this
    while (entries.size >= capacity && this.evictOne(now, now));
    // Spared keys are idle, and must not be why one with a call is refused.
    return entries.size - this.spared.size < (isKnown ? 2 * capacity : capacity)
  }

  /** A new entry has one user, and is kept until `release`. */
  add(entry: E): void {
    this.entries.set(entry.name, entry)
  }

  /** A call adds at most one key and clears up to two, so idle keys go without a timer. */
  release(entry: E, now: number): void {
    // A whole number fits in the entry itself, where a fraction would take 16 bytes more.
    entry.usedAt = Math.floor(now)
    if (--entry.users === 0) this.unused.push(entry)
    if (this.evictOne(now - this.idleAfter, now)) this.evictOne(now - this.idleAfter, now)
  }

  /** When the first of the keys that have to be kept may go. */
  get nextFreeAt(): number {
    const at = this.kept.earliest?.at ?? Infinity
    return at === FOR_EVER ? Infinity : at
  }

  /** What `keepFor` said earlier no longer holds. */
  reconsider(now: number): void {
    for (const entry of this.entries.values()) if (entry.at !== Infinity) this.keep(entry, now)
  }

  private evictOne(unusedSince: number, now: number): boolean {
    for (let entry = this.oldest(unusedSince, now); entry !== undefined; entry = this.oldest(unusedSince, now)) {
      const keepUntil = now + entry.keepFor(now)
      if (keepUntil > now) {
        this.keep(entry, Math.min(keepUntil, FOR_EVER))
        continue
      }
      const isSpared = entry.standing === "regular" && this.mostSpared > 0 && entry.usedAt > now - this.idleAfter
      this.unlist(entry)
      if (isSpared) {
        entry.standing = "spared"
        this.spared.push(entry)
        continue
      }
      this.entries.delete(entry.name)
      this.evicted++
      this.onEvict(entry)
      return true
    }
    return false
  }

  private oldest(unusedSince: number, now: number): E | undefined {
    const { first: spared, size } = this.spared
    if (spared !== undefined && (size > this.mostSpared || spared.usedAt <= now - this.idleAfter)) return spared
    const due = this.kept.earliest as E | undefined
    if (due !== undefined && due.at <= now && due.usedAt <= unusedSince) return due
    const { first } = this.unused
    return first !== undefined && first.usedAt <= unusedSince ? first : undefined
  }

  private keep(entry: E, until: number): void {
    this.unlist(entry)
    entry.at = until
    this.kept.add(entry)
  }

  private unlist(entry: E): void {
    if (entry.standing === "spared") {
      this.spared.remove(entry)
      entry.standing = "regular"
    } else if (!this.unused.remove(entry)) this.kept.remove(entry)
    entry.at = Infinity
  }
}
