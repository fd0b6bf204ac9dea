/** Absorbs floating-point error in a rate limit's tokens and milliseconds. Its parts must agree on what is near enough. */
export const RATE_ROUNDING = 1e-6
