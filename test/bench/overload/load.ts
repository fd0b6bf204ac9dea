// Load over raw loopback sockets, which cost little enough for the server to be the limit.
import { once } from "node:events"
import { connect, type Socket } from "node:net"
import { setImmediate, setTimeout as sleep } from "node:timers/promises"

/**
 * - `pool`: a fixed set of open connections. A request waits for a free one.
 * - `kept-alive`: connections are opened as needed and reused. A caller who gives up closes its own.
 * - `new`: one connection for each request.
 */
export type Over = "pool" | "kept-alive" | "new"

const POOL_SIZE = 256
const MOST_CONNECTIONS = 4000
const PATIENCE = 500
const CRITICAL_SHARE = 0.1
/** An easy load comes first. Counting starts as it rises, so the time that a server takes to notice counts against it. */
const LEAD_IN = 300
const MEASURED = 2000
/** One process stands for many callers. If it opened more at once, it would leave answers unread, and then open more still. */
const MOST_OPENED_AT_ONCE = 8

interface Call {
  readonly dueAt: number
  readonly isCritical: boolean
  connection?: Connection | undefined
  status?: number
  latency?: number
}

const buffer = Buffer.alloc(4096)

class Connection {
  readonly socket: Socket
  private answered: ((status: number) => void) | undefined

  constructor(port: number) {
    // Each response is small enough to come in one piece.
    const callback = (): boolean => {
      const { answered } = this
      this.answered = undefined
      answered?.(Number(buffer.toString("latin1", 9, 12)))
      return true
    }
    this.socket = connect({ port, host: "127.0.0.1", onread: { buffer, callback } }).on("error", () => {})
  }

  get(millis: number, isCritical: boolean, answered: (status: number) => void): void {
    this.answered = answered
    this.socket.write(
      `GET /${millis} HTTP/1.1\r\nhost: x\r\n${isCritical ? "x-request-priority: critical\r\n" : ""}\r\n`
    )
  }

  /** A reset leaves no port waiting to be reused. */
  close(): void {
    this.answered = undefined
    if (this.socket.connecting || this.socket.destroyed) this.socket.destroy()
    else this.socket.resetAndDestroy()
  }
}

/** Requests a second that eight callers get, each waiting for its answer. */
export const closedLoop = async (port: number, millis: number, over: Over, duration: number): Promise<number> => {
  const start = performance.now()
  let answered = 0
  const caller = async () => {
    let connection = new Connection(port)
    while (performance.now() - start < duration) {
      await new Promise((resolve) => connection.get(millis, false, resolve))
      answered++
      if (over !== "new") continue
      connection.close()
      connection = new Connection(port)
    }
    connection.close()
  }
  await Promise.all(Array.from({ length: 8 }, caller))
  return (answered * 1000) / (performance.now() - start)
}

export interface Load {
  readonly millis: number
  readonly over: Over
  readonly perSecond: number
  /** Requests a second before that. */
  readonly before: number
  /** One request, early in the measured time, computes for this long. */
  readonly pause?: number | undefined
}

export interface Result {
  /** Requests a second that were answered with 200 while their caller still waited. */
  readonly useful: number
  readonly critical: number
  readonly refused: number
  readonly p99: number
  /** The generator could not keep to the rate, so the server was offered less. */
  readonly fellBehind: boolean
}

/** Poisson arrivals that do not wait for answers. Latency runs from when a request was due. */
export const openLoop = async (port: number, { before, millis, over, pause, perSecond }: Load): Promise<Result> => {
  const free = Array.from({ length: over === "pool" ? POOL_SIZE : 0 }, () => new Connection(port))
  await Promise.all(free.map(({ socket }) => once(socket, "connect")))
  await Promise.all(free.map((connection) => new Promise((resolve) => connection.get(0, false, resolve))))
  const open = new Set(free)
  const calls: Array<Call> = []
  let [sent, expired, late, opened] = [0, 0, 0, 0]

  const close = (connection: Connection) => (connection.close(), open.delete(connection))
  const sendWaiting = () => {
    for (sent = Math.max(sent, expired); sent < calls.length; sent++) {
      if (free.length === 0 && (over === "pool" || open.size >= MOST_CONNECTIONS)) return
      if (free.length === 0 && over === "kept-alive" && ++opened > MOST_OPENED_AT_ONCE) return
      const call = calls[sent]!
      const connection = (call.connection = free.pop() ?? new Connection(port))
      open.add(connection)
      connection.get(millis, call.isCritical, (status) => {
        Object.assign(call, { status, latency: performance.now() - call.dueAt, connection: undefined })
        if (over === "new") return close(connection)
        free.push(connection)
        sendWaiting()
      })
    }
  }

  const from = performance.now() + LEAD_IN
  const until = from + MEASURED
  if (pause !== undefined) {
    const connection = new Connection(port)
    setTimeout(() => connection.get(pause, false, () => connection.close()), LEAD_IN + 200)
  }
  for (let dueAt = performance.now(), now = dueAt; now < until + PATIENCE; now = performance.now()) {
    for (; dueAt <= now; dueAt -= (Math.log(1 - Math.random()) * 1000) / (dueAt < from ? before : perSecond)) {
      calls.push({ dueAt, isCritical: Math.random() < CRITICAL_SHARE })
      if (now - dueAt > PATIENCE / 5) late++
    }
    for (; expired < calls.length && now - calls[expired]!.dueAt > PATIENCE; expired++) {
      const { connection } = calls[expired]!
      if (connection !== undefined && over !== "pool") close(connection)
    }
    opened = 0
    sendWaiting()
    await (opened > MOST_OPENED_AT_ONCE ? setImmediate() : sleep(1))
  }
  open.forEach(close)

  const counted = calls.filter(({ dueAt }) => dueAt >= from && dueAt < until)
  const served = counted.filter(({ latency, status }) => status === 200 && latency! <= PATIENCE)
  const isCritical = (call: Call) => call.isCritical
  const latencies = served.map(({ latency }) => latency!).sort((a, b) => a - b)
  return {
    useful: (served.length * 1000) / MEASURED,
    critical: served.filter(isCritical).length / counted.filter(isCritical).length,
    refused: counted.filter(({ status }) => status === 503).length / counted.length,
    p99: latencies[Math.floor(latencies.length * 0.99)] ?? NaN,
    fellBehind: late > calls.length / 10
  }
}
