import type { Agent, ClientRequest } from "node:http"
import * as Context from "effect/Context"
import * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import { Timer } from "../../../internal/kit.ts"
import { Freshness } from "./Freshness.ts"
import { limitsFor, type OwnLimits } from "./limits.ts"
import { failQueued, keepQueueWithin } from "./queue.ts"
import { RequestWatch } from "./RequestWatch.ts"
import { UnreadResponses } from "./UnreadResponses.ts"

/** How Node hands each request to its agent. Effect's client shows its requests nowhere else. */
interface Dispatching {
  addRequest(request: ClientRequest, options: object): void
}

interface PoolOptions extends OwnLimits {
  readonly maxQueue: number
  /** In milliseconds. */
  readonly maxConnectionAge: number
}

const CLOSED_BY_PEER: ReadonlySet<string | undefined> = new Set(["ECONNRESET", "EPIPE"])

/** Node's agents, with bounded queues, and time limits on every request. */
export class ConnectionPool {
  /** Set once the pool is closed: the cause for every request from then on. */
  closed: Error | undefined = undefined
  private readonly agents: ReadonlyArray<Agent>
  /** Sockets live in real time, whatever the `Clock` service says. */
  private readonly timer = Timer.of(Context.empty())
  private readonly staleErrors = new WeakSet<object>()

  constructor(agents: ReadonlyArray<Agent>, options: PoolOptions) {
    this.agents = agents
    for (const agent of agents as ReadonlyArray<Agent & Dispatching>) {
      const addRequest = agent.addRequest.bind(agent)
      const freshness = new Freshness(agent, options.maxConnectionAge)
      const unread = new UnreadResponses(agent)
      agent.addRequest = (request, target) => {
        freshness.closeStale()
        addRequest(request, target)
        // Node builds a request in one go, so the fiber that is running is the one that sends it.
        const watch = new RequestWatch(request, this.timer, limitsFor(options, Fiber.getCurrent()!), unread)
        request.on("error", (error: NodeJS.ErrnoException) => {
          if (!watch.isUnansweredOnOldConnection() || !CLOSED_BY_PEER.has(error.code)) return
          this.staleErrors.add(error)
          // The server's other idle connections have probably gone the same way.
          freshness.closeAllIdle()
        })
        unread.makeRoom()
        keepQueueWithin(options.maxQueue, agent, request)
      }
    }
  }

  /** Whether a request failed because the server had closed a kept-alive connection. */
  isStale(cause: unknown): boolean {
    return this.staleErrors.has(cause as object)
  }

  /** A destroyed agent would go on opening connections for its queue. */
  close(): void {
    const closed = (this.closed = new Error("The transport is closed"))
    for (const agent of this.agents) {
      agent.createConnection = (_, callback) => callback!(closed, undefined as never) as undefined
      for (const request of Object.values(agent.requests).flat()) if (request) failQueued(request, closed)
      for (const socket of Object.values(agent.sockets).flat()) socket?.on("error", constVoid).destroy(closed)
    }
  }
}
