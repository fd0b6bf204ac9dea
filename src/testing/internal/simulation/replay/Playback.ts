import * as Effect from "effect/Effect"
import { constant } from "effect/Function"
import { firstFrom, TICK } from "../../../../internal/kit.ts"
import { seeded, type Uniform } from "../../random.ts"
import type { Send, World } from "../World.ts"
import { countOf, type Row, type Stretch } from "./stretches.ts"

/** An HTTP status that policies judge as the recorded attempt was judged. */
const STATUS = { ignored: 400, failure: 500, down: 502, overload: 503, throttled: 429, cutOff: 504 }

/** Stands in for the callers and the dependency of one run. The dependency does as it did, whatever it is sent. */
export class Playback {
  /** Requests that were still waited for when the recording had stopped waiting. */
  outlasted = 0
  /** Requests sent while the recorded policy was letting no call through. */
  unseen = 0
  private readonly stretches: ReadonlyArray<Stretch>
  private readonly answering: ReadonlyArray<Stretch>

  /** Some stretch must have an attempt. */
  constructor(stretches: ReadonlyArray<Stretch>) {
    this.stretches = stretches
    this.answering = stretches.filter(({ rows }) => rows.length > 0)
  }

  *arrivals(random: Uniform): Generator<number, void> {
    for (const stretch of this.stretches) {
      for (const share of spread(stretch, random)) yield stretch.from + share * (stretch.until - stretch.from)
    }
  }

  dependencyIn({ scenario, servers, time }: World): Send {
    const { answering, stretches } = this
    const random = seeded(scenario.seed, "dependency")
    const [starts, answeringStarts] = [stretches, answering].map((all) => all.map(({ from }) => from))
    const placeIn = (times: ReadonlyArray<number>): number => Math.max(0, firstFrom(times, time.now + 1e-6) - 1)
    return ({ name }) => {
      const { calls, rows } = stretches[placeIn(starts!)]!
      if (calls > 0 && rows.length === 0) this.unseen++
      const { least, most, outcome } = draw(answering[placeIn(answeringStarts!)]!.rows, random)
      // Recorded times are rounded, and the timeout that cut an attempt off must come first again.
      const millis = outcome === "cutOff" ? 1.01 * most + 1 : least + random() * (most - least)
      const failing = outcome !== "success" && { errorPercent: 100, errorStatus: STATUS[outcome], luck: constant(0) }
      const answer = servers[0]!.handle({ name, latency: { mean: millis, draw: constant(millis) }, ...failing })
      return outcome === "cutOff" ? Effect.tapError(answer, () => Effect.sync(() => this.outlasted++)) : answer
    }
  }
}

/** When each call of a stretch comes, from 0 to 1: evenly if they did, and otherwise at random and as bunched as they were. */
const spread = ({ bunching, calls, from, until }: Stretch, random: Uniform): ReadonlyArray<number> => {
  // Even spacing lowers the bunching by the calls in a tick. This is half way to that.
  const isEven = bunching < 1 - Math.min(1, (calls * TICK) / (until - from)) / 2
  if (isEven) return Array.from({ length: calls }, (_, call) => call / calls)
  // Bunching is the mean size of the batch that a call is in. These batches give it, with the other calls single.
  const batches = Math.max(1, Math.floor(calls / bunching))
  const size = Math.sqrt((bunching * calls) / batches)
  const shares: Array<number> = []
  for (let batch = 0; shares.length < calls; batch++) {
    const share = random()
    const count = batch < batches ? Math.min(Math.floor(size + random()), calls - shares.length) : 1
    for (let call = 0; call < count; call++) shares.push(share)
  }
  return shares.sort((a, b) => a - b)
}

/** An attempt that was cut off would have gone on as the longer ones did. If there are none, nobody knows. */
const draw = (rows: ReadonlyArray<Row>, random: Uniform): Row => {
  let left = random() * countOf(rows)
  const row = rows.find(({ count }) => (left -= count) < 0) ?? rows[0]!
  const longer = row.outcome === "cutOff" ? rows.filter((other) => other !== row && other.least > row.most) : []
  return longer.length > 0 ? draw(longer, random) : row
}
