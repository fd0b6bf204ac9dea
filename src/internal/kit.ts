/** All that the entry points, such as `/http`, may use of the core's internals. */
export { Alarm, AlarmHeap } from "./collections/AlarmHeap.ts"
export { FairQueue, type Queued } from "./collections/FairQueue.ts"
export { BOUNDS, type Histogram, percentile } from "./collections/Histogram.ts"
export { type Linked, List } from "./collections/List.ts"
export { firstFrom } from "./collections/search.ts"
export { type Config, OptionsSchema } from "./config/Config.ts"
export { validate } from "./config/configure.ts"
export { applyOverrides, timeoutGroup } from "./config/overrides.ts"
export { SECTION_KINDS } from "./sections/all.ts"
export { BreakerGate } from "./sections/circuitBreaker/BreakerGate.ts"
export { BulkheadGate } from "./sections/bulkhead/BulkheadGate.ts"
export { Blocked, type Gate } from "./runner/Gate.ts"
export type { ForcedState } from "./sections/circuitBreaker/orders.ts"
export { RateGate } from "./sections/rateLimit/RateGate.ts"
export { closesConnections, closingConnections } from "./health/draining.ts"
export { CurrentDoor, type Door } from "./model/Door.ts"
export { CurrentGivingUpListener, type GivingUpListener } from "./model/givingUp.ts"
export { findingsOf, troubledParts } from "./health/findings.ts"
export { instanceFindings, watchingDoor } from "./health/shedding.ts"
export { bulkheadFull, rateLimited, timeout, wasGivenUp } from "./model/errors.ts"
export { CurrentRank, LEVELS } from "./model/priority.ts"
export { refusedBy } from "./model/refusals.ts"
export { isPolicyService, resolve } from "./model/source.ts"
export { CurrentTenant, LONGEST_KEY, shortened, tenantIn } from "./model/tenant.ts"
export { failingIfDown, isBadResponse, listeningTo, meaningOfError } from "./model/verdict/outage.ts"
export { counterOf } from "./telemetry/metrics/counter.ts"
export { countFallback } from "./telemetry/metrics/fallbacks.ts"
export { failureOf, findCause } from "./model/verdict/causes.ts"
export { IDEMPOTENCY_KEY, isKeyed, isRead } from "./model/verdict/http.ts"
export { judged, type Judgement } from "./model/verdict/Judgement.ts"
export {
  endingOfStatus,
  isConflict,
  judgeResponse,
  judgeSqlError,
  judgeUnsent,
  neverConnected,
  NO_CLOCK,
  recognize
} from "./model/verdict/recognize.ts"
export { isServerRefusal, isServerUnavailable } from "./model/verdict/rpc.ts"
export { ErrorTags } from "./options/call.ts"
export {
  accepts,
  converted,
  either,
  fieldsOf,
  leaf,
  oneOf,
  type Option,
  optional,
  recordOf,
  Struct,
  withDefault
} from "./options/Option.ts"
export { decode, decodeOrThrow, isGroup, type Problem, problemsOf, show } from "./options/problems.ts"
export {
  AnyDuration,
  callback,
  duration,
  FiniteDuration,
  FinitePositiveDuration,
  Flag,
  integer,
  number,
  Percent,
  PositiveDuration,
  Text,
  Unknown
} from "./options/schema.ts"
export { SourceSchema } from "./options/source.ts"
export { acting } from "./observing/lifting.ts"
export { TICK } from "./recording/Step.ts"
export { allGates } from "./runner/AllGates.ts"
export type { Pool } from "./balancer/Pool.ts"
export { balancerOf, makePool } from "./balancer/balancer.ts"
export {
  type BalancedRunner,
  type FullBalancedRunner,
  untypedBalancer,
  withEndpoint,
  withOneEndpoint
} from "./balancer/runner.ts"
export type { Core } from "./policy/Core.ts"
export { configFor, coreOf, type FullRunner, type Runner, stateOf, untyped } from "./policy/handle.ts"
export { keyedOf, makeMembers, runnerFor } from "./keyed/keyed.ts"
export { declareService, serviceClass } from "./policy/service.ts"
export { controlsOf, makeCore, policyOf, runnerOf } from "./policy/single.ts"
export { OpenEnded } from "./stream/OpenEnded.ts"
export { Patience } from "./stream/Patience.ts"
export type { Beginning, StreamAttempt } from "./stream/StreamAttempt.ts"
export type { RunOptions } from "./runner/RunOptions.ts"
export { millisOf, millisOrThrow } from "./model/duration.ts"
export {
  type Bounds,
  changed,
  CurrentEnclosing,
  Enclosing,
  enclosingOf,
  isAdmitted,
  limitsLeft,
  timeLeft,
  timeToTell
} from "./time/Enclosing.ts"
export { clusterWorker } from "./telemetry/cluster.ts"
export { reasonFor } from "./telemetry/log.ts"
export { describeSymptom } from "./telemetry/Symptoms.ts"
export { updating, withoutResults } from "./model/scopedContext.ts"
export { Timer } from "./time/Timer.ts"
export { DEFAULT_ABANDON_AFTER } from "./time/Stopping.ts"
export { type Deadline, limited } from "./time/limited.ts"
export type { LostTime } from "./time/Stalls.ts"
export { ailmentOf } from "./sql/drivers.ts"
export { Healer } from "./sql/Healer.ts"
