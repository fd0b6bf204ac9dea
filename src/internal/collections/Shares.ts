/** How much of one scarce thing each tenant has had. Whoever has had least, for its weight, has the best claim to more. */

/** A tenant. The id `""` stands for all the calls that have none. */
export interface Owner {
  readonly id: string
  readonly weight: number
}

/** The scarce thing, as it is now. */
export interface Supply {
  /** In calls. */
  readonly capacity: number
  /** The milliseconds after which what was used comes back. Leave it out if calls hold it until they end. */
  readonly span?: number | undefined
}

/** Accounts are kept in two generations. The older is dropped when the newer has this many, or is this many ms old. */
const GENERATION_SIZE = 50_000
const GENERATION_AGE = 300_000
/** A tenant that has been quiet may catch up by this many calls, and by what a busy one gets in one span. */
const CREDIT = 6
/** A reserve up to this part of the capacity costs little, and so may last. More than that fades within a span or two. */
const LASTING_RESERVE = 0.04
/** The reserve shrinks by one call for this many modest calls that get in, so about one in this many is turned away. */
const SERVED_FOR_EACH_REFUSAL = 100
/** With no modest call for this many milliseconds, or two spans, nothing is kept for them. */
const RESERVE_MEMORY = 60_000
/** A tenant in this lowest part of the field is modest: it asks for less than its share. */
const MODEST = 0.3
/** A call that takes no time still counts for something. */
const SHORTEST_HOLD = 0.001

export interface Holding {
  readonly account: Account
  readonly since: number
}

/** One tenant's use. Amounts are in milliseconds for what is held, and otherwise in calls. */
export class Account {
  readonly shares: Shares
  weight = 1
  /** All that it has had, divided by its weight, as of `at`. Only differences between accounts mean anything. */
  used: number
  at = 0
  held = 0
  /** It has asked only once. */
  isNew = true
  /** Its waiters, while it has any. */
  lane: { readonly size: number; reorder(): void } | undefined = undefined
  /** When it last had no waiter. */
  waitingSince = 0

  constructor(shares: Shares, used: number) {
    this.shares = shares
    this.used = used
  }

  /** What it will have had when its running calls, and `more` others, have taken a typical time. The lowest goes first. */
  standing(more = 0): number {
    const { now, typical } = this.shares
    return this.used + (this.held * (now - this.at + typical) + more * typical) / this.weight
  }

  /** The same once its waiters have been served too. */
  standingAfterQueue(more: number): number {
    return this.standing((this.lane?.size ?? 0) + more)
  }

  /** Whether another tenant would still have had as much, if this one's waiters and `more` others were served. */
  isBehind(more: number): boolean {
    return this.shares.hasTenants && this.standingAfterQueue(more) <= this.shares.front
  }

  /** Whether its waiters have stood for longer than a typical call takes, and it holds nothing. */
  get isStuck(): boolean {
    const { now, typical } = this.shares
    return this.held === 0 && now - this.waitingSince > typical
  }

  /** How many calls' worth it must leave free for those who have had less. */
  get spare(): number {
    return this.shares.spareFor(this)
  }

  /** It gets something that is used up, such as a turn of a rate limit. */
  take(amount: number, now: number): void {
    this.shares.served(this, now)
    this.shares.learn(amount)
    this.add(amount)
  }

  /** It gets something that it keeps until it lets go, such as a slot. */
  hold(now: number): Holding {
    this.shares.served(this, now)
    this.held++
    this.lane?.reorder()
    return { account: this, since: now }
  }

  letGo({ since }: Holding, now: number): void {
    this.settle(now)
    this.held--
    this.shares.learn(now - since + SHORTEST_HOLD)
    this.add(SHORTEST_HOLD)
  }

  /** Corrects what it was charged. */
  add(amount: number): void {
    this.used += amount / this.weight
    this.lane?.reorder()
  }

  /** It was turned away, and no place in a queue could have helped it. */
  refused(amount: number): void {
    this.shares.refused(this, amount)
  }

  settle(now: number): void {
    this.shares.advance(now)
    this.used += (this.held * (this.shares.now - this.at)) / this.weight
    this.at = this.shares.now
  }
}

/**
 * The accounts form a field, from `back` to `front`. Busy tenants run at the front, and draw the back after them.
 * A tenant that asks for less than its share falls to the back and is carried along, so it cannot save up without bound.
 *
 * A queue serves the field from the back. Where calls cannot wait, or not for long enough, some room is kept free instead:
 * the reserve. It grows when a modest tenant is turned away, and the nearer a tenant is to the front, the more of it
 * that tenant must leave alone. So a lone tenant leaves nothing.
 */
export class Shares {
  now = 0
  /** The size of a call. Large ones count for more, since it is they that can upset the shares. */
  typical = 1
  /** For the calls that have no tenant. */
  readonly common: Account = new Account(this, 0)
  private readonly supply: Supply
  private newer: Map<string, Account> | undefined = undefined
  private older: Map<string, Account> | undefined = undefined
  private newerSince = 0
  private scarceUntil = -Infinity
  private back = 0
  /** The most that any tenant had used when it was given more. */
  private mostUsed = 0
  private leader = this.common
  /** The part of recent calls that were their tenant's first. */
  private newcomers = 0
  private reserve = 0
  /** The size of the latest modest call that was turned away. */
  private missed = 1
  private modestAt = -Infinity

  constructor(supply: Supply) {
    this.supply = supply
  }

  get hasTenants(): boolean {
    return this.newer !== undefined
  }

  get front(): number {
    return Math.max(this.mostUsed, this.leader.standing())
  }

  /** Accounts are kept only while the supply is tight, and for a little longer. So in good times a tenant costs nothing. */
  accountOf(owner: Owner, isTight: boolean, now: number): Account | undefined {
    if (this.hasTenants && now - this.newerSince > Math.max(GENERATION_AGE, this.span)) this.forgetOldest(now)
    if (owner.id === "" && !this.hasTenants) return undefined
    if (isTight) this.scarceUntil = now + Math.max(1000, 4 * this.span)
    else if (now >= this.scarceUntil) return undefined
    const account = owner.id === "" ? this.common : this.find(owner.id, now)
    account.settle(now)
    account.weight = owner.weight
    account.used = Math.max(account.used, this.back)
    account.lane?.reorder()
    return account
  }

  advance(now: number): void {
    if (now <= this.now) return
    const { span } = this
    const part = 1 - Math.exp((this.now - now) / span)
    this.now = now
    this.back += part * Math.max(0, this.mostUsed - (CREDIT * this.typical) / this.leader.weight - this.back)
    if (this.reserve === 0) return
    this.reserve -= part * Math.max(0, this.reserve - Math.max(this.missed, LASTING_RESERVE * this.supply.capacity))
    if (now - this.modestAt > Math.max(RESERVE_MEMORY, 2 * span)) this.reserve = 0
  }

  served(account: Account, now: number): void {
    account.settle(now)
    if (this.reserve > 0 && this.placeOf(account) < MODEST) {
      this.modestAt = now
      this.reserve = Math.max(0, this.reserve - this.missed / SERVED_FOR_EACH_REFUSAL)
    }
    if (account.standing(1) >= this.leader.standing()) this.leader = account
    this.mostUsed = Math.max(this.mostUsed, account.used)
    this.newcomers += (Number(account.isNew && account !== this.common) - this.newcomers) / 64
    // Anyone can invent tenants. While they get over half, they move the field on as one busy tenant would.
    if (account.isNew && this.newcomers > 0.5) this.mostUsed += this.typical
  }

  learn(amount: number): void {
    this.typical += ((amount - this.typical) * amount) / (amount + 8 * this.typical)
  }

  refused(account: Account, amount: number): void {
    if (!this.hasTenants || this.placeOf(account) >= MODEST) return
    this.modestAt = this.now
    this.missed = amount
    this.reserve = Math.min(this.reserve + amount, this.supply.capacity / 2)
  }

  spareFor(account: Account): number {
    if (this.reserve === 0) return 0
    return Math.min(Math.round(Math.ceil(this.reserve) * this.placeOf(account)), Math.floor(this.supply.capacity / 2))
  }

  private get span(): number {
    return this.supply.span ?? this.typical
  }

  /** From 0 at the back of the field to 1 at its front. */
  private placeOf(account: Account): number {
    const { back, front } = this
    const standing = account.standing()
    return standing >= front ? 1 : standing <= back ? 0 : (standing - back) / (front - back)
  }

  private find(id: string, now: number): Account {
    let account = this.newer?.get(id)
    if (account === undefined) {
      account = this.older?.get(id)
      if (this.newer === undefined || this.newer.size >= GENERATION_SIZE) this.forgetOldest(now)
      // The more newcomers there are, the further forward they start, so that they cannot crowd out known tenants.
      const place = Math.min(1, (2 * this.newcomers) ** 2)
      const found = account ?? new Account(this, this.back + place * (this.mostUsed - this.back))
      ;(this.newer ??= new Map()).set(id, found)
      if (account === undefined) return found
    }
    account.isNew = false
    return account
  }

  private forgetOldest(now: number): void {
    const kept = this.newer ?? new Map<string, Account>()
    for (const [id, account] of this.older ?? []) {
      if (account.held > 0 || account.lane !== undefined) kept.set(id, account)
    }
    this.older = kept
    this.newer = kept.size > 0 ? new Map() : undefined
    this.newerSince = now
  }
}
