// The real cockatiel and opossum. Each runs both as its README shows it, and with settings that suit these incidents better.
import * as Cockatiel from "cockatiel"
import Opossum from "opossum"
import { MAX_CONCURRENT, TIMEOUT } from "./rows.ts"

/** Makes one instance's protected call. */
export type Peer = <Request>(
  send: (request: Request) => Promise<unknown>
) => (request: Request, said?: { readonly idempotent?: boolean | undefined }) => Promise<unknown>

/** Its own refusals are neither retried nor held against the dependency. */
const fromDependency = Cockatiel.handleWhen(
  (error) => !Cockatiel.isBulkheadRejectedError(error) && !Cockatiel.isBrokenCircuitError(error)
)

const cockatiel =
  (breaker: () => Cockatiel.ICircuitBreakerOptions): Peer =>
  (send) => {
    // Its `maxAttempts` counts retries, so this is three attempts, as ours is.
    const retry = Cockatiel.retry(fromDependency, { maxAttempts: 2, backoff: new Cockatiel.ExponentialBackoff() })
    const once = Cockatiel.wrap(
      Cockatiel.circuitBreaker(fromDependency, breaker()),
      Cockatiel.bulkhead(MAX_CONCURRENT),
      Cockatiel.timeout(TIMEOUT, { strategy: Cockatiel.TimeoutStrategy.Aggressive, abortOnReturn: false })
    )
    const retried = Cockatiel.wrap(retry, once)
    return (request, said) => (said?.idempotent === false ? once : retried).execute(() => send(request))
  }

/** It has no retry. Its statistics of latency decide nothing, and are off to save time. */
const opossum =
  (options: Opossum.Options): Peer =>
  (send) => {
    const breaker = new Opossum(send, {
      timeout: TIMEOUT,
      capacity: MAX_CONCURRENT,
      errorThresholdPercentage: 50,
      rollingPercentilesEnabled: false,
      enableSnapshots: false,
      ...options
    })
    return (request) => breaker.fire(request)
  }

export const peers = {
  "cockatiel, README": cockatiel(() => ({ halfOpenAfter: 10_000, breaker: new Cockatiel.ConsecutiveBreaker(5) })),
  "cockatiel, tuned": cockatiel(() => ({
    halfOpenAfter: 1000,
    breaker: new Cockatiel.SamplingBreaker({ threshold: 0.5, duration: 10_000, minimumRps: 2 })
  })),
  "opossum, README": opossum({ resetTimeout: 30_000 }),
  "opossum, tuned": opossum({ resetTimeout: 1000, volumeThreshold: 20 })
} satisfies Record<string, Peer>

export type PeerName = keyof typeof peers

export const peerNames = Object.keys(peers) as Array<PeerName>
