import type { Route } from "../runner/Gate.ts"
import type { Rotation } from "./machines/Rotation.ts"
import type { Endpoint } from "./Endpoint.ts"

/** Milliseconds. It stands in for the backoff that was skipped, and is as long as the default one. */
const LEAST_PAUSE = 100

/** The endpoints that one call's attempts have gone to. */
export class Trail implements Route {
  /** Where the attempt that started last goes. */
  latest: Endpoint | undefined = undefined
  /** An attempt that skipped its pause must not go back, before this time, to an endpoint that the call has tried. */
  private noReturnUntil = -Infinity
  /** The call was kept from an endpoint that is queueing. If its retry went there, nothing would be gained. */
  isRelief = false
  /** Made only for a second attempt, since most calls have one. */
  private earlier: Array<Endpoint> | undefined = undefined
  private readonly rotation: Rotation<Endpoint>

  constructor(rotation: Rotation<Endpoint>) {
    this.rotation = rotation
  }

  add(endpoint: Endpoint): void {
    const { latest } = this
    if (latest !== undefined && !(this.earlier ??= []).includes(latest)) this.earlier.push(latest)
    this.latest = endpoint
    this.noReturnUntil = -Infinity
  }

  mustSpare(endpoint: Endpoint): boolean {
    return this.isRelief && endpoint.isQueueing && endpoint.inFlight > 0
  }

  has(endpoint: Endpoint): boolean {
    return endpoint === this.latest || this.earlier?.includes(endpoint) === true
  }

  /** Where to look for the next attempt's endpoint, in order, and which endpoints to leave out there. */
  *placesToLook(now: number): Iterable<readonly ["active" | "resting", ReadonlyArray<Endpoint>]> {
    const { earlier = [], latest } = this
    const tried = latest === undefined ? [] : [...earlier, latest]
    yield ["active", tried]
    yield ["resting", tried]
    if (latest === undefined || now < this.noReturnUntil) return
    yield ["active", [latest]]
    yield ["active", []]
    yield ["resting", []]
  }

  divert(now: number, notBefore: number, cost: number): boolean {
    // A retry that is sent on and then refused is lost, so a full endpoint is worth it only to escape a `Retry-After`.
    const needsRoom = notBefore <= now
    const isPossible = this.rotation.hasWell(
      (endpoint) =>
        !this.has(endpoint) &&
        !this.mustSpare(endpoint) &&
        !endpoint.isRefusing(now) &&
        (!needsRoom || endpoint.hasRoom(cost, now))
    )
    if (isPossible) this.noReturnUntil = Math.max(notBefore, now + LEAST_PAUSE)
    return isPossible
  }
}
