// Under `declaration: true` the compiler has to name the type of each export by a path that the package exports.
import { Effect, Schedule, Schema, Stream } from "effect"
import { HttpClient } from "effect/http"
import * as Core from "effect-resilience"
import { Bulkhead, CircuitBreaker, KeyedPolicy, Policy, RateLimiter, Retry, TimeLimiter } from "effect-resilience"
import * as Http from "effect-resilience/http"
import * as Node from "effect-resilience/node"
import { Resilience } from "effect-resilience/promise"
import * as Redis from "effect-resilience/redis"
import * as Testing from "effect-resilience/testing"

// A copy of a module makes the compiler write out the type of every value in it.
export const modules = [
  { ...Core },
  { ...Core.Backoff },
  { ...Core.Balancer },
  { ...Core.Bulkhead },
  { ...Core.CircuitBreaker },
  { ...Core.Deadline },
  { ...Core.Fallback },
  { ...Core.Health },
  { ...Core.KeyedPolicy },
  { ...Core.LastKnownGood },
  { ...Core.Policy },
  { ...Core.Priority },
  { ...Core.RateLimiter },
  { ...Core.Retry },
  { ...Core.Settings },
  { ...Core.Sizing },
  { ...Core.Tenant },
  { ...Core.Traffic },
  { ...Core.TimeLimiter },
  { ...Http.HealthRoutes },
  { ...Http.Ingress },
  { ...Http.LivePage },
  { ...Http.ResilientClient },
  { ...Node },
  { ...Node.Dns },
  { ...Node.EventLoop },
  { ...Node.NodeIngress },
  { ...Node.NodeTransport },
  { ...Node.WorkerBulkhead },
  { ...Resilience },
  { ...Redis.Fleet },
  { ...Testing.Chaos },
  { ...Testing.Incident },
  { ...Testing.Recorder },
  { ...Testing.Report },
  { ...Testing.Scenario },
  { ...Testing.Simulation },
  { ...Testing.TestPolicy }
] as const

const options = { retry: {}, circuitBreaker: {}, bulkhead: { maxConcurrent: 1 }, timeout: "1 second" } as const
const pool = { tasks: { words: { input: Schema.String, output: Schema.Int } }, module: new URL("file:///worker.js") }

export class Pods extends Core.Balancer.Service<Pods>()("pods", options, { endpoints: ["a"] }) {}
export class Db extends Bulkhead.Service<Db>()("db", { maxConcurrent: 1 }) {}
export class Breaker extends CircuitBreaker.Service<Breaker>()("breaker", {}) {}
export class Rate extends RateLimiter.Service<Rate>()("rate", { limit: 1 }) {}
export class Again extends Retry.Service<Again>()("again", {}) {}
export class Time extends TimeLimiter.Service<Time>()("time", "1 second") {}
export class Stack extends Policy.Service<Stack>()("stack", options) {}
export class Hosts extends KeyedPolicy.Service<Hosts>()("hosts", options) {}
export class Client extends Http.ResilientClient.Service<Client>()("client", Stack) {}
export class Crawler extends Http.ResilientClient.Service<Crawler>()("crawler", Hosts, { streaming: true }) {}
export class Text extends Node.WorkerBulkhead.Service<Text>()("text", pool) {}

export const resilience = await Resilience.make({ plain: options, stack: Stack, hosts: Hosts, pods: Pods })
export const { hosts, plain, pods, stack } = resilience.policies

/** Makes the compiler write out the type of each member. Effect's own symbols cannot be named, and are left out. */
declare const members: <T>(value: T) => { [K in keyof T & string]: T[K] }

export const statics = [members(Stack), members(Hosts), members(Client), members(Text)] as const
export const declarers = [Bulkhead.Service<Db>(), Policy.Service<Db>(), Http.ResilientClient.Service<Db>()] as const

export const values = Effect.gen(function* () {
  const policy = yield* Policy.make("policy", options)
  const keyed = yield* KeyedPolicy.make("keyed", options)
  const workers = yield* Node.WorkerBulkhead.make("workers", pool)
  const budget = yield* Retry.makeBudget()
  const recorder = yield* Testing.Recorder.make("recorder")
  const point = Testing.Chaos.point<number, "down">("point")
  return {
    whole: { policy, keyed, workers, budget, recorder, point, fault: point.hang() },
    copies: [
      members(policy),
      members(keyed),
      members(workers),
      { ...budget },
      { ...recorder },
      { ...point.hang() }
    ] as const,
    snapshots: [yield* policy.snapshot, { ...(yield* keyed.snapshot) }, { ...(yield* workers.snapshot) }] as const,
    events: yield* Stream.runCollect(Stream.filter(policy.events, (event) => event._tag === "RetrySkipped")),
    cache: { ...(yield* Core.LastKnownGood.make<number>("cache")) },
    health: { ...(yield* Core.Health.make({ policies: [Db] })) },
    advice: yield* Core.Sizing.advise(Db),
    client: Http.ResilientClient.make(policy, yield* HttpClient.HttpClient),
    report: { ...(yield* recorder.report) }
  }
})

export const calls = [
  Stack.protect({ idempotent: true }),
  Hosts.protectStream("host", Stream.make(1), { idempotent: true }),
  Text.run("words", "one two"),
  Retry.unlessOpen(Schedule.forever, Stack),
  new Http.ResilientClient.BodyTooLarge({ limit: 1 })
] as const

export const generic = <S extends Policy.Section>(policy: Policy.Policy<S>) =>
  [policy.protect(Effect.void, { idempotent: true }), members(policy)] as const

export const layers = [
  Core.Settings.layer([Db, Hosts, Text], { file: "resilience.yaml" }),
  Core.Health.layer({ policies: [Db], checks: { eventLoop: Node.EventLoop.check } }),
  Http.HealthRoutes.layer(),
  Http.Ingress.layer({ policy: Db }),
  Testing.TestPolicy.open(Stack)
] as const

export const phases = Testing.Incident.hang({ from: "1 second", until: "2 seconds" })
