/** The sizes that keep a run's time and memory bounded. docs/testing.md states them. */
export const MOST_CALLS = 2_000_000
export const MOST_REQUESTS = 10_000_000
export const MOST_PHASES = 1000
export const MOST_INSTANCES = 1000
export const MOST_KINDS = 20
/** Of one kind, and likewise the calls in one batch. */
export const MOST_CALLERS = 10_000
export const MOST_REPLICAS = 100
/** Of a graph, and likewise the calls that one of them makes. */
export const MOST_SERVICES = 20
export const MOST_INTERVALS = 100_000
export const MOST_TAGS = 50
/** Of the traffic, and again of the wait for its last calls. */
export const LONGEST_RUN = 24 * 3_600_000
