// Every contender's score in one incident.
import { createHash } from "node:crypto"
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { type PeerName, peerNames, peers } from "./peers.ts"
import { conditionsOf, type Row } from "./rows.ts"
import { ours, oursWithFixedLimit, runHindsight, runPeer, runPolicy, type Score, unprotected } from "./virtual.ts"

export interface Rivals {
  readonly hindsight: Score & { readonly limit: number }
  readonly peers: Readonly<Record<PeerName, Score>>
}

export interface Result {
  readonly row: Row
  readonly ours: Score
  /** Absent in a quick run. */
  readonly fixed: Score | undefined
  readonly alone: Score
  /** Absent in a quick run, unless a full one has saved them. */
  readonly rivals: Rivals | undefined
}

/** Delete it after a change to the simulator or to a rival. */
const SAVED = `${tmpdir()}/effect-resilience-incidents/`

/** Scores that our defaults do not change are worked out once, and kept. */
const saved = async <T>(name: string, row: Row, run: () => Promise<T>): Promise<T> => {
  const key = JSON.stringify([name, conditionsOf(row), unprotected(row)])
  const file = SAVED + createHash("sha256").update(key).digest("hex")
  if (existsSync(file)) return JSON.parse(readFileSync(file, "utf8"))
  const result = await run()
  if (result === undefined) return result
  mkdirSync(SAVED, { recursive: true })
  // Another run may be reading it.
  writeFileSync(`${file}.${process.pid}`, JSON.stringify(result))
  renameSync(`${file}.${process.pid}`, file)
  return result
}

const runRivals = async (row: Row): Promise<Rivals> => {
  const scores = {} as Record<PeerName, Score>
  for (const name of peerNames) scores[name] = await runPeer(row, peers[name])
  return { hindsight: await runHindsight(row), peers: scores }
}

export const measure = async (row: Row, { quick }: { readonly quick: boolean }): Promise<Result> => ({
  row,
  ours: await runPolicy(row, ours),
  fixed: quick ? undefined : await runPolicy(row, oursWithFixedLimit),
  alone: await saved("alone", row, () => runPolicy(row, unprotected(row), { timesRecovery: false })),
  rivals: await saved("rivals", row, async () => (quick ? undefined : runRivals(row)))
})
