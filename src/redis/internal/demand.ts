/** How slots and rates turn recent calls into a request for a share. */

/** Calls arrive unevenly, so with a share of no more than their mean they would queue without end. */
export const HEADROOM = 1.25
/** Demand is averaged over at least this many intervals. With fewer, chance keeps shares moving, and so unused. */
export const MEMORY = 4
/** The share asked for would clear the queue in this many intervals. */
export const CATCH_UP = 2

/** What is left of an amount after the time `elapsed`, where each shrinks to about a third in the time `memory`. */
export const fading = (elapsed: number, memory: number): number => (elapsed > 0 ? Math.exp(-elapsed / memory) : 1)
