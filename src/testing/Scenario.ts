/** What a simulation is given: a policy, its traffic, a dependency, and how those change over time. */
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import type { Options } from "../Options.ts"
import type { Any, AnyService } from "../Policy.ts"
import type { Level } from "../Priority.ts"
import type { Recording } from "../Traffic.ts"

/**
 * A policy's options, or a service or a policy that has them. Only the options are used, never a policy's state. A service
 * that is provided has those of its layer, with its settings files and variables, and otherwise those in the code.
 */
export type PolicyInput = Options | AnyService<unknown> | Any

/** How long a worker takes over a request: fixed, log-normal, exponential, or drawn from measurements. */
export type Latency =
  | Duration.Input
  | { readonly p50: Duration.Input; readonly p99: Duration.Input }
  | { readonly mean: Duration.Input }
  | { readonly samples: ReadonlyArray<Duration.Input> }

/** A tenant, as for `Tenant.with`, or a crowd of tenants that are alike. */
export interface Tenants {
  /** Its key in a summary's `byTenant`. */
  readonly name: string
  /** Default: 1. */
  readonly weight?: number | undefined
  /** Each call is made by one of this many tenants, at random. They are reported together. Default: 1. */
  readonly count?: number | undefined
}

/** Calls arrive on their own schedule, however long earlier ones take. */
export interface Traffic {
  /** Calls a second, over all instances. */
  readonly rate: number
  /** Default: `"poisson"`. */
  readonly arrivals?: "poisson" | "steady" | undefined
  /** Clients that share the traffic, each with its own policy state. Default: 1. */
  readonly instances?: number | undefined
  /** Relative weights, such as `{ critical: 1, normal: 4 }`. Default: all normal. */
  readonly priorities?: Readonly<Partial<Record<Level, number>>> | undefined
  /** Whose calls they are. A string is one tenant's name. Default: nobody's. */
  readonly tenant?: string | Tenants | undefined
  /** Default: true. */
  readonly idempotent?: boolean | undefined
  /** Each call waits in turn instead of being refused. Default: false. */
  readonly wait?: boolean | undefined
  /** What each call reserves of `rateLimit.maxCost`. Default: 0. */
  readonly cost?: number | undefined
  /** How long a caller waits, as with `Deadline.within`. Default: for ever. */
  readonly deadline?: Duration.Input | undefined
  /** Whether a fallback answers every call that fails. Default: false. */
  readonly fallback?: boolean | undefined
}

/** Calls that differ from the usual ones, and come beside them. Give either `rate` or `callers`. */
export interface Kind extends Pick<Traffic, "cost" | "idempotent" | "tenant" | "wait"> {
  /** Its key in a summary's `byKind`. */
  readonly name: string
  /** Calls a second, over all instances. A phase's `rate` does not change it. */
  readonly rate?: number | undefined
  /** How many of those calls arrive together, up to 10,000. Default: 1. */
  readonly batch?: number | undefined
  /** Each makes a call, waits for it, pauses and makes the next, as a job or a queue's consumer does. Up to 10,000. */
  readonly callers?: { readonly count: number; readonly pause: Duration.Input } | undefined
  /** Default: from the start. */
  readonly from?: Duration.Input | undefined
  /** Default: to the end. */
  readonly until?: Duration.Input | undefined
  /** How long a worker takes over one of these, whatever the phase or the replica. Default: as over any other. */
  readonly latency?: Latency | undefined
  /** 0, or 1 to 100. Requests that fail by chance, besides the dependency's own. A retry may succeed. Default: 0. */
  readonly errorPercent?: number | undefined
  /** The share of calls that fail however often they are tried, in runs of `inARow` (default 1). Default: none. */
  readonly bad?: { readonly percent: number; readonly inARow?: number | undefined } | undefined
  /** The HTTP status of both those sorts of failure. Default: 500. */
  readonly errorStatus?: number | undefined
  /** Each call is a stream, which after its answer gives an element every 100 ms for this long. That takes no worker. */
  readonly streamFor?: Duration.Input | undefined
  /** Default: drawn from the traffic's `priorities`. */
  readonly priority?: Level | undefined
}

/** A server with workers and one first-in-first-out queue. */
export interface Dependency {
  /** How long a worker takes over one request. */
  readonly latency: Latency
  /** A share of the requests that take another latency. Default: none. */
  readonly slow?: { readonly percent: number; readonly latency: Latency } | undefined
  /** 0, or 1 to 100. These requests take a worker for the usual time, and then fail. Default: 0. */
  readonly errorPercent?: number | undefined
  /** The HTTP status that those errors, and a `"down"` state, stand for. 503 reads as overload. Default: 500. */
  readonly errorStatus?: number | undefined
  /** 0, or 1 to 100. These requests take no worker, and wait until this is 0 again. Default: 0. */
  readonly hangPercent?: number | undefined
  /** What every failed request fails with, for a `classify` or `when` to see. Default: a `DependencyError`. */
  readonly error?: unknown
  /** Default: no limit. */
  readonly workers?: number | undefined
  /**
   * With more than `above` requests running, each takes `(running / above) ** power` times as long. At a `power` of 1
   * throughput stays level, and at 2 (the default) it falls as load rises. Default: no slowing down.
   */
  readonly contention?: { readonly above: number; readonly power?: number | undefined } | undefined
  /** A request that finds the queue full is refused at once. Default: no limit. */
  readonly maxQueue?: number | undefined
  /** A token bucket over all instances. Requests beyond it are refused with 429. `burst` defaults to `limit`. */
  readonly quota?:
    | { readonly limit: number; readonly per: Duration.Input; readonly burst?: number | undefined }
    | undefined
  /** The HTTP status that a full queue answers with. 500 hides that it is an overload. Default: 503. */
  readonly refusalStatus?: number | undefined
  /** The worker time that each refusal takes from the running requests. It needs `workers`. Default: 0. */
  readonly refusalCost?: Duration.Input | undefined
  /** The wait that a refusal asks for, as with `Retry-After`. Default: none. */
  readonly retryAfter?: Duration.Input | undefined
  /** What becomes of a request whose caller has gone. Default: `"finish"`, as in most servers. */
  readonly abandoned?: "finish" | "drop" | undefined
  /** `"hung"` holds every answer until it is over. `"down"` fails every request at once. Default: `"up"`. */
  readonly state?: "up" | "hung" | "down" | undefined
}

/** Changes that hold for a while. Where phases overlap, the later in the list wins. */
export interface Phase extends Partial<Dependency> {
  /** Gives the phase a summary in the report. Phases with one name share one, which includes the time between them. */
  readonly name?: string | undefined
  readonly from: Duration.Input
  /** Default: for ever. */
  readonly until?: Duration.Input | undefined
  /** Calls a second, or a multiple of what the rate would be otherwise. */
  readonly rate?: number | { readonly times: number } | undefined
  /** Move to `rate` evenly over the phase instead of at its start. Default: false. */
  readonly ramp?: boolean | undefined
}

/** A list of phases, in which an `Incident`'s own list can stand as one item. */
export type Phases = ReadonlyArray<Phase | ReadonlyArray<Phase>>

/** One of several servers. It is the scenario's `dependency`, under the scenario's phases, but for what it says here. */
export interface Replica extends Partial<Dependency> {
  readonly name: string
  /** Changes to this replica alone. They win over the scenario's. Default: none. */
  readonly phases?: Phases | undefined
  /** As for a balancer's endpoint. Default: 1. */
  readonly tier?: number | undefined
  /** As for a balancer's endpoint. Default: 1. */
  readonly weight?: number | undefined
}

/** A call that a service makes for each request, after its own work. It keeps the request's worker meanwhile. */
export interface Call {
  /** The name of one of the scenario's `services`. */
  readonly service: string
  /** Around this call. Each replica of the caller has its own state. Default: none. */
  readonly policy?: PolicyInput | ReadonlyArray<PolicyInput> | undefined
  /** 0, or 1 to 100. The share of the scenario's calls that need this one, however often they are tried. Default: 100. */
  readonly percent?: number | undefined
  /** Default: true. */
  readonly idempotent?: boolean | undefined
  /** Whether the request goes on if this call fails. Otherwise it fails too. Default: false. */
  readonly fallback?: boolean | undefined
}

/** What makes a server part of a graph of services. */
export interface Links {
  /** Default, for the scenario's `dependency`: "dependency". */
  readonly name?: string | undefined
  /** Up to 20, made one after another. They may not lead back to this service. Default: none. */
  readonly calls?: ReadonlyArray<Call> | undefined
  /**
   * Puts the server behind `Ingress` with this policy, or with none for `{}`. It then has its caller's deadline,
   * priority and tenant, drops a request whose caller has gone, answers the toolkit's errors with 429, 503 or 504, and
   * tells its caller not to repeat what it has retried. Default: a plain server, where a failed call gives a 500.
   */
  readonly ingress?: PolicyInput | undefined
}

/** A server behind the dependency. The scenario's own phases do not change it. */
export interface Service
  extends Dependency, Links, Pick<Conditions, "phases" | "replicas">, Pick<Scenario, "balancing"> {
  readonly name: string
}

/** Everything but the policy. */
export interface Conditions {
  /** How long calls keep arriving. The run then goes on until they have all ended. */
  readonly duration: Duration.Input
  /** The calls that the policy gets. */
  readonly traffic: Traffic
  /** Up to 20 other kinds of call. They take from `traffic` all that they do not say, but its rate. Default: none. */
  readonly kinds?: ReadonlyArray<Kind> | undefined
  /** What answers them, outside any phase. */
  readonly dependency: Dependency & Links
  /** Up to 20 servers that the dependency `calls`, or that call each other. Default: none. */
  readonly services?: ReadonlyArray<Service> | undefined
  /** Makes the dependency 1 to 100 servers, and the innermost policy a balancer over them. Default: one server. */
  readonly replicas?: ReadonlyArray<Replica> | undefined
  /** Changes over time, such as an `Incident`. Where they overlap, the later wins. Default: none. */
  readonly phases?: Phases | undefined
  /** Default: 1. */
  readonly seed?: string | number | undefined
  /** The step of the time line. Default: a round one that gives at most 120 points. */
  readonly interval?: Duration.Input | undefined
}

/** One policy under some conditions. */
export interface Scenario extends Conditions {
  /** `{}` is no protection. Several nest, the outermost first. */
  readonly policy: PolicyInput | ReadonlyArray<PolicyInput>
  /** `"roundRobin"` keeps the policy a plain one, and sends its requests to the `replicas` in turn. Default: `"balancer"`. */
  readonly balancing?: "balancer" | "roundRobin" | undefined
  /** The report's name. Default: the service's name, or "policy". */
  readonly name?: string | undefined
}

/**
 * Conditions that a policy has really met. The calls come as they came, and the dependency does as it did at each moment,
 * whatever it is sent. The report's `warnings` say where a run goes beyond that. A policy that only observes is made to act.
 */
export interface Replay extends Pick<Conditions, "interval" | "seed"> {
  /** What `Traffic.record` made, or the text or bytes of its JSON. */
  readonly recording: Recording | string | Uint8Array
  /** From the recording's start. Default: 0. */
  readonly from?: Duration.Input | undefined
  /** Default: its end. */
  readonly until?: Duration.Input | undefined
  /** What a recording does not know of its calls, such as whether they are `idempotent`. */
  readonly traffic?: Omit<Traffic, "arrivals" | "rate"> | undefined
}

/** How a simulated dependency fails, unless it is given an `error`. Policies judge it as they would that HTTP status. */
export class DependencyError extends Schema.TaggedError<DependencyError>("effect-resilience/DependencyError")(
  "DependencyError",
  {
    status: Schema.optional(Schema.Number),
    retryAfter: Schema.optional(Schema.Duration),
    headers: Schema.optional(Schema.Record(Schema.String, Schema.String))
  }
) {}

/** A scenario is not valid, is too large, or cannot finish. */
export class ScenarioError extends Schema.TaggedError<ScenarioError>("effect-resilience/ScenarioError")(
  "ScenarioError",
  { reason: Schema.Literals(["invalid", "tooLarge", "neverEnds"]), message: Schema.String }
) {}
