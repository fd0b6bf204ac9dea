import * as Duration from "effect/Duration"
import type { Refusal } from "../../Errors.ts"
import type { Rotation } from "./machines/Rotation.ts"
import type { Endpoint } from "./Endpoint.ts"
import type { Placement } from "./Placement.ts"
import type { Trail } from "./Trail.ts"

/** How long a refusal asks to wait, in milliseconds. A slot may come free at any moment. */
export const waitOf = (refusal: Refusal): number =>
  refusal._tag === "BulkheadFull" ? 0 : Duration.toMillis(refusal.retryAfter)

/** Looks for an endpoint that lets an attempt in, when the first choice has refused or the call has been somewhere. */
export class Search {
  /** Of the refusals met, the one that will be over soonest. */
  refusal: Refusal | undefined = undefined
  readonly refusers = new Set<Endpoint>()
  private readonly rotation: Rotation<Endpoint>
  private readonly placement: Placement
  private readonly mostAsked: number
  private readonly now: number

  constructor(rotation: Rotation<Endpoint>, placement: Placement, mostAsked: number, now: number) {
    this.rotation = rotation
    this.placement = placement
    this.mostAsked = mostAsked
    this.now = now
  }

  noteRefusal(endpoint: Endpoint, refusal: Refusal): void {
    this.refusers.add(endpoint)
    if (this.refusal === undefined || waitOf(refusal) < waitOf(this.refusal)) this.refusal = refusal
  }

  /** `prefersToWait` says whether waiting out a refusal is better than going to an endpoint that is resting. */
  run(trail: Trail, prefersToWait: (refusal: Refusal) => boolean): boolean {
    const avoiding = (avoided: Iterable<Endpoint>): boolean =>
      this.among("active", avoided) ||
      (!(this.refusal !== undefined && prefersToWait(this.refusal)) && this.among("resting", avoided))
    if (avoiding(trail.tried())) return true
    if (trail.latest === undefined || this.now < trail.noReturnUntil) return false
    return this.among("active", [trail.latest]) || avoiding([])
  }

  tryOne(endpoint: Endpoint | undefined, trail: Trail): boolean {
    if (endpoint === undefined || endpoint.isRemoved || endpoint.restsFor !== undefined) return false
    if (this.refusers.has(endpoint) || trail.tried().has(endpoint)) return false
    endpoint.chosenFor = "merit"
    return this.placement.ask(endpoint, this.now) === undefined
  }

  private among(group: "active" | "resting", avoided: Iterable<Endpoint>): boolean {
    const { now, placement, refusers, rotation } = this
    const passedOver = new Set([...refusers, ...avoided])
    while (refusers.size < this.mostAsked) {
      const endpoint = rotation.chooseAnother(group, passedOver, now)
      if (endpoint === undefined) break
      passedOver.add(endpoint)
      if ((placement.applicant.route as Trail).mustSpare(endpoint)) continue
      const refusal = placement.ask(endpoint, now)
      if (refusal === undefined) return true
      this.noteRefusal(endpoint, refusal)
    }
    return false
  }
}
