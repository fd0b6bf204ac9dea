// A DNS server on a loopback port, which answers A and SRV questions from a table that a test can change.
import { Effect } from "effect"
import { createSocket } from "node:dgram"
import { once } from "node:events"

export interface Zone {
  a: Record<string, ReadonlyArray<string>>
  srv: Record<string, ReadonlyArray<{ priority: number; weight: number; port: number; target: string }>>
  isBroken: boolean
  /** Names whose own zone is broken, or never answers. */
  failing: Array<string>
  silent: Array<string>
}

const [A, SRV] = [1, 33]
const [SERVER_FAILURE, NO_SUCH_NAME] = [2, 3]
const HEADER = 12
/** A pointer to the name in the question. */
const SAME_NAME = 0xc000 + HEADER

const words = (...values: Array<number>) => Buffer.from(values.flatMap((value) => [value >> 8, value & 255]))

const encodeName = (name: string) =>
  Buffer.concat(
    [...name.split(".").filter(Boolean), ""].map((label) => Buffer.from([label.length, ...Buffer.from(label)]))
  )

const answer = (query: Buffer, zone: Zone): Buffer | undefined => {
  const labels = []
  let at = HEADER
  for (; query[at] !== 0; at += query[at]! + 1) labels.push(query.toString("ascii", at + 1, at + 1 + query[at]!))
  const [name, type] = [labels.join(".").toLowerCase(), query.readUInt16BE(at + 1)]
  const data = {
    [A]: zone.a[name]?.map((address) => Buffer.from(address.split(".").map(Number))),
    [SRV]: zone.srv[name]?.map((it) => Buffer.concat([words(it.priority, it.weight, it.port), encodeName(it.target)]))
  }
  if (zone.silent.includes(name)) return undefined
  const code =
    zone.isBroken || zone.failing.includes(name) ? SERVER_FAILURE : (zone.a[name] ?? zone.srv[name]) ? 0 : NO_SUCH_NAME
  const records = (code === 0 && data[type]) || []
  return Buffer.concat([
    words(query.readUInt16BE(0), 0x8180 + code, 1, records.length, 0, 0),
    query.subarray(HEADER, at + 5),
    ...records.flatMap((record) => [words(SAME_NAME, type, 1, 0, 0, record.length), record])
  ])
}

export const nameServer = (records: Partial<Zone>) =>
  Effect.gen(function* () {
    const zone = { a: {}, srv: {}, isBroken: false, failing: [] as Array<string>, silent: [], questions: 0, ...records }
    const socket = createSocket("udp4").on("message", (query, { address, port }) => {
      zone.questions++
      const reply = answer(query, zone)
      if (reply) socket.send(reply, port, address)
    })
    yield* Effect.addFinalizer(() => Effect.sync(() => socket.close()))
    yield* Effect.promise(() => once(socket.bind(0, "127.0.0.1"), "listening"))
    return { zone, servers: [`127.0.0.1:${socket.address().port}`] }
  })
