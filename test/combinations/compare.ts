// `tsx test/combinations/compare.ts COMMIT [PROGRAMS]`: does the working tree behave as that commit does? For a change
// to the runner that should change nothing. Each program also runs with an interruption at every line of its trace.
import * as current from "../../src/index.ts"
import { importCommit } from "../releases.ts"
import { type Disturbance, runProgram } from "./programs.ts"

const [commit = "HEAD", programs = "200", first = "0"] = process.argv.slice(2)
const reference = await importCommit(commit)

const seen = async (library: typeof current, seed: number, disturbance: Disturbance) => {
  const { policies, stuck, trace, unreleased } = await runProgram(library, seed, disturbance)
  const counts = policies.map(({ inFlight, lingering, totals }) => JSON.stringify({ inFlight, lingering, totals }))
  return [...trace, ...counts, `${stuck} stuck, ${unreleased} unreleased`]
}

let runs = 0
let differing = 0
for (let seed = Number(first); seed < Number(first) + Number(programs); seed++) {
  const { length } = (await runProgram(reference, seed)).trace
  for (let interruptAtLine = 0; interruptAtLine <= length; interruptAtLine++, runs++) {
    const was = await seen(reference, seed, { interruptAtLine })
    const is = await seen(current, seed, { interruptAtLine })
    const at = [...was, ""].findIndex((line, index) => line !== (is[index] ?? ""))
    if (at === -1) continue
    differing++
    const around = (lines: ReadonlyArray<string>) => lines.slice(Math.max(0, at - 2), at + 3).join("\n    ")
    console.log(
      `Program ${seed}, interrupted at line ${interruptAtLine}:\n  was\n    ${around(was)}\n  is\n    ${around(is)}`
    )
    break
  }
}
console.log(`${differing} of ${programs} programs differ, in ${runs} runs`)
process.exitCode = differing > 0 ? 1 : 0
