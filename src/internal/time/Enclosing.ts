/** What protected work can learn of the calls around it. */
import * as Context from "effect/Context"
import type * as Fiber from "effect/Fiber"
import type { Timer } from "./Timer.ts"

/** Work waits for its turn, runs, has its result decided, and is finished once nothing of it is left. */
export type WorkState = "waiting" | "running" | "decided" | "finished"

/** A piece of work, as the code inside it sees it. Its times bind only while it is running. */
export interface Bounds {
  readonly state: WorkState
  /** If it is an attempt: its policy. */
  readonly host?: object
  readonly timer: Timer
  /** A time that the code inside can read and plan by, or `Infinity`. */
  readonly deadlineAt: number
  /** When the code inside is cut off, or `Infinity`. */
  readonly expiresAt: number
  readonly hasExpired: boolean
  /** An attempt that it cuts off is at fault if it had started by this time. */
  readonly blamesStartsBy: number
  expire(): void
  /** Something inside was abandoned and is still running. The work keeps its slot and its resources until `letGo`. */
  hold(): void
  letGo(): void
}

/** Work that has passed a policy's gates on behalf of all the calls inside it, as an SQL transaction does. */
export interface Admitted {
  readonly by: object
  /** If a balancer let it in: the endpoint that it runs on. */
  readonly endpoint?: unknown
  readonly outer: Admitted | undefined
  readonly hasEnded: boolean
}

/**
 * One link in the chain of what is around a fiber. This, and not the work, goes in the context: fibers that the work
 * leaves behind keep their context, and must not keep the call and its result in memory.
 */
export class Enclosing {
  work: Bounds | undefined
  outer: Enclosing | undefined
  /** The deadlines further out do not bind inside it. */
  hidesDeadlines = false
  admitted: Admitted | undefined
  /** The number of the nearest attempt that may be one of several. */
  readonly attempt: number

  constructor(outer: Enclosing | undefined, work?: Bounds, attempt = outer?.attempt ?? 1) {
    this.work = work
    this.outer = outer
    this.admitted = outer?.admitted
    this.attempt = attempt
    this.skipFinished()
  }

  /** From now on it only passes on what is still going on around it. */
  forgetWork(): void {
    this.work = undefined
    this.skipFinished()
  }

  /** Background work can start more of itself for ever, and must not keep a chain of ended calls in memory. */
  private skipFinished(): void {
    for (let { outer } = this; outer !== undefined && !isLive(outer.work); outer = this.outer = outer.outer) {
      this.hidesDeadlines ||= outer.hidesDeadlines
    }
  }
}

const isLive = (work: Bounds | undefined): boolean => work !== undefined && work.state !== "finished"

const NOTHING = /* @__PURE__ */ new Enclosing(undefined)

export const CurrentEnclosing = Context.Reference<Enclosing>("effect-resilience/Enclosing", {
  defaultValue: () => NOTHING
})

export const enclosingOf = (fiber: Fiber.Fiber<unknown, unknown>): Enclosing => fiber.getRef(CurrentEnclosing)

/** What is around some work, with one thing changed. */
export const changed = (outer: Enclosing, change: Partial<Pick<Enclosing, "admitted" | "hidesDeadlines">>): Enclosing =>
  Object.assign(new Enclosing(outer), change)

/** Whether the work around a call has already passed this policy's gates for it. */
export const isAdmitted = (enclosing: Enclosing, policy: object): boolean => {
  for (let { admitted } = enclosing; admitted !== undefined; admitted = admitted.outer) {
    if (admitted.by === policy && !admitted.hasEnded) return true
  }
  return false
}

/** The enclosing work that has not finished, nearest first. */
export const workAround = (enclosing: Enclosing): Array<Bounds> => {
  const around: Array<Bounds> = []
  for (let link: Enclosing | undefined = enclosing; link !== undefined; link = link.outer) {
    if (isLive(link.work)) around.push(link.work!)
  }
  return around
}

/** Milliseconds until the earliest deadline that still binds. */
export const timeLeft = (enclosing: Enclosing): number => {
  let left = Infinity
  for (let link: Enclosing | undefined = enclosing; link !== undefined; link = nextInView(link)) {
    if (hasDeadline(link.work)) left = Math.min(left, link.work!.deadlineAt - link.work!.timer.now())
  }
  return Math.max(0, left)
}

/** Expires a deadline that has passed before its alarm could ring. Returns whether there was one. */
export const expireOverdue = (enclosing: Enclosing, timer: Timer, now: number): boolean => {
  for (let link: Enclosing | undefined = enclosing; link !== undefined; link = nextInView(link)) {
    const work = link.work!
    if (!hasDeadline(work)) continue
    const itsNow = work.timer === timer ? now : work.timer.now()
    if (work.deadlineAt > itsNow) continue
    work.expire()
    return true
  }
  return false
}

const hasDeadline = (work: Bounds | undefined): boolean => work?.state === "running" && work.deadlineAt !== Infinity

const nextInView = (link: Enclosing): Enclosing | undefined => (link.hidesDeadlines ? undefined : link.outer)

/** The milliseconds that each enclosing timeout or deadline has left. */
export const limitsLeft = (enclosing: Enclosing): Array<number> =>
  workAround(enclosing)
    .filter(({ expiresAt, state }) => state === "running" && expiresAt !== Infinity)
    .map(({ expiresAt, timer }) => Math.max(0, expiresAt - timer.now()))

/** What a server is told. Under a deadline, the time that the attempt really has, which its timeout may make shorter. */
export const timeToTell = (enclosing: Enclosing): number => {
  const left = timeLeft(enclosing)
  return left === Infinity ? left : Math.min(left, ...limitsLeft(enclosing))
}

/** Whether an enclosing policy's time limit has cut off an attempt that started early enough to be at fault. */
export const isBlamed = (enclosing: Enclosing, startedAt: number): boolean =>
  startedAt <= (workAround(enclosing).find(({ hasExpired }) => hasExpired)?.blamesStartsBy ?? -Infinity)
