// `npm start`: a shop's checkout meets five incidents, unprotected beside protected.
// `npm start -- --live` keeps the protected shop up instead, with its live page.
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Console, Effect, Logger } from "effect"
import { Report } from "effect-resilience/testing"
import { mkdir, writeFile } from "node:fs/promises"
import { type IntervalHistogram, monitorEventLoopDelay } from "node:perf_hooks"
import { chain, chainSetUp, runChain, simulateChain } from "./chain.ts"
import { runIncident } from "./incident.ts"
import { live } from "./live.ts"
import { noisy, noisySetUp, runNoisy, simulateNoisy } from "./noisy.ts"
import { header, percent, row } from "./output.ts"
import { checkoutSetUp, incidents, type Story, traffic, trouble } from "./scenario.ts"
import { simulate } from "./simulation.ts"

/** When this process has to wait for a core, so do the shops, their servers and their customers. Delays are in ns. */
const wasHeldUp = (delays: IntervalHistogram) => delays.max > 300e6 || delays.mean > 30e6

const introduction =
  `A shop takes ${traffic.ordersPerSecond} orders a second. Each checkout calls inventory, recommendations and payments, ` +
  `which are real\nHTTP servers on this machine. A customer gives up after ${traffic.customerPatience / 1000} s. ` +
  `Two copies of the shop, one of them protected,\nnow meet ${incidents.length + 2} incidents side by side.`

const BUSY = "The machine is busy and held the demo up, so both shops look worse."

const writePage = async ({ id, name, protection, story }: Story, reports: ReadonlyArray<Report.Report>) => {
  const page = new URL(`../../reports/checkout-${id}.html`, import.meta.url)
  await mkdir(new URL(".", page), { recursive: true })
  await writeFile(page, Report.toHtml(reports, { title: name, description: `${story} Protected: ${protection}` }))
  return page.href
}

const setUps = { [chain.id]: chainSetUp, [noisy.id]: noisySetUp }

/** A recorder does not know how a real run was set up, so the demo says it. */
const factsOf = ({ id, sick }: Story): ReadonlyArray<Report.Fact> => [
  { label: "run", text: "real HTTP servers on one machine, in real time" },
  {
    label: "calls",
    text: `${traffic.ordersPerSecond} checkouts a second. A customer waits ${traffic.customerPatience} ms`
  },
  { label: "trouble", text: `at ${sick}, from ${trouble.from / 1000} s to ${trouble.until / 1000} s` },
  { label: "servers", text: setUps[id] ?? `${checkoutSetUp} The requests shown are those to ${sick}.` }
]

interface Result {
  readonly reports: ReadonlyArray<Report.Report>
  /** For each shop, if it takes payments. */
  readonly chargedTwice?: ReadonlyArray<number>
}

const show = Effect.fnUntraced(function* (
  incident: Story,
  number: number,
  run: Effect.Effect<Result, unknown>,
  predict: Effect.Effect<ReadonlyArray<Report.Report>, unknown>
) {
  const { name, protection, sick, story } = incident
  yield* Console.log(`\n${number}. ${name}\n${story}\nProtected: ${protection}`.replaceAll(/(?<=.)\n/g, "\n   "))
  const delays = monitorEventLoopDelay()
  delays.enable()
  const { chargedTwice, reports } = yield* run
  delays.disable()
  const warnings = wasHeldUp(delays) ? [BUSY] : []
  const described = reports.map((report) => ({ ...report, scenario: factsOf(incident), warnings }))
  const during = (report: Report.Report) => report.phases[name]!
  const succeeded = (report: Report.Report) => percent(during(report).successPercent)
  const hasFallbacks = reports.some((report) => during(report).fallbacks > 0)
  const lines = [
    header("Of the checkouts begun in the trouble"),
    row("Succeeded", reports, succeeded),
    row("  as the simulator predicts it", yield* predict, succeeded),
    ...(hasFallbacks ? [row("Got popular items as a fallback", reports, (report) => during(report).fallbacks)] : []),
    row("Typical wait (the median)", reports, (report) => `${Math.round(during(report).latency.p50)} ms`),
    row(`Requests sent to ${sick}`, reports, (report) => during(report.services?.[sick] ?? report).sent),
    ...(chargedTwice ? [row("Customers charged twice", chargedTwice, String)] : []),
    `   Charts: ${yield* Effect.promise(() => writePage(incident, described))}`,
    ...warnings.map((warning) => `   ${warning}`)
  ]
  yield* Console.log(`\n${lines.join("\n")}`)
  return row(name, reports, succeeded)
})

const main = Effect.gen(function* () {
  yield* Console.log(introduction)
  const summary = yield* Effect.forEach(incidents, (incident, index) =>
    show(incident, index + 1, runIncident(incident), simulate(incident))
  )
  summary.push(
    yield* show(
      chain,
      incidents.length + 1,
      Effect.map(runChain, (reports) => ({ reports })),
      simulateChain
    ),
    yield* show(noisy, incidents.length + 2, runNoisy, simulateNoisy)
  )
  yield* Console.log(`\nIn short\n${header("Checkouts that succeeded in the trouble")}\n${summary.join("\n")}`)
  yield* Console.log(
    "\nThe policies are in examples/checkout/scenario.ts, chain.ts and noisy.ts. To watch them live: npm start -- --live"
  )
})

const plainLogs = Logger.layer([Logger.make(({ message }) => console.log(`     log: ${String(message)}`))])

const chosen: Effect.Effect<void, unknown> = process.argv.includes("--live") ? live : main

NodeRuntime.runMain(Effect.provide(chosen, plainLogs))
