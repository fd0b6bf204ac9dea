// Each rule of the rotation, in traffic where it decides the outcome. Calls are never repeated.
import { describe, expect, it } from "vitest"
import { Member } from "../../../../src/internal/balancer/machines/Member.ts"
import { Rotation } from "../../../../src/internal/balancer/machines/Rotation.ts"
import type { Ending } from "../../../../src/internal/model/Ending.ts"
import { seeded } from "../../../support.ts"

type Replica = (call: { index: number; now: number; random: () => number }) => readonly [Ending, latency: number]

const timeLimit = 1000

/** Sends a call every `gap` ms. Returns how many each replica got from `from` on, and which began a rest. */
const run = (replicas: ReadonlyArray<Replica>, { calls = 2000, gap = 10, from = 0 } = {}) => {
  const random = seeded(1)
  const members = replicas.map(() => new Member())
  const [got, rests] = [replicas.map(() => 0), [] as Array<number>]
  const rotation = new Rotation<Member>((member) => member.restsFor && rests.push(members.indexOf(member)))
  rotation.setMembers(members, 0)
  const running: Array<{ endsAt: number; end: () => void }> = []
  for (let index = 0; index < calls; index++) {
    const now = index * gap
    running.sort((a, b) => a.endsAt - b.endsAt)
    while (running.length > 0 && running[0]!.endsAt <= now) running.shift()!.end()
    const member = rotation.choose(now)!
    const { chosenFor } = member
    const isProbe = chosenFor === "probe" || member.restsFor !== undefined
    const sent = { sentAt: now, chosenFor, isProbe, serial: member.attempts, previous: undefined, next: undefined }
    const [ending, latency] = replicas[members.indexOf(member)]!({ index, now, random })
    if (now >= from) got[members.indexOf(member)]!++
    member.send(sent)
    const end = () => {
      rotation.record(member, sent, { ending, stage: "whole", latency, timeLimit }, now + latency)
      member.release(sent)
    }
    running.push({ endsAt: now + latency, end })
  }
  return { got, rests }
}

const well: Replica = () => ["success", 20]
const dead: Replica = () => ["failure", 1]
const unauthorized: Replica = () => ["ignored", 1]
const from =
  (time: number, later: Replica, earlier = well): Replica =>
  (call) =>
    (call.now < time ? earlier : later)(call)

describe("choosing", () => {
  it("lets replicas that are about as quick take turns", () => {
    expect(run([well, () => ["success", 21]], { gap: 50 }).got).toEqual([1000, 1000])
  })

  it("does not favour a replica that answers 401 at once", () => {
    expect(run([well, well, unauthorized]).got[2]).toBeLessThan(100)
  })

  it("does not favour it when most requests are bad, and fail on the others", () => {
    const poisoned: Replica = ({ random }) => [random() < 0.85 ? "failure" : "success", 20]
    expect(run([poisoned, poisoned, unauthorized]).got[2]).toBeLessThan(2000 / 3)
  })

  it.each([0.5, 0.9])("shares calls among replicas that all answer 404 to %d of them", (share) => {
    const sparse: Replica = ({ random }) => [random() < share ? "ignored" : "success", 20]
    expect(Math.max(...run([sparse, sparse, sparse], { calls: 6000 }).got)).toBeLessThan(3000)
  })

  it("does not favour it when the others are busy either", () => {
    const busy: Replica = () => ["success", 400]
    expect(run([busy, busy, unauthorized], { gap: 0.25, calls: 6000, from: 1000 }).got[2]).toBeLessThan(100)
  })

  it("leaves a replica that has begun to hang before any call to it times out", () => {
    const hangs = from(1000, () => ["timeout", 1000])
    const busy: Replica = () => ["success", 100]
    expect(run([busy, hangs], { gap: 2, calls: 950, from: 1200 }).got[1]).toBe(0)
  })

  it("takes a timeout for slowness", () => {
    let calls = 0
    const hangsOnce: Replica = () => (++calls === 5 ? ["timeout", 1000] : ["success", 20])
    // The other is twice as slow, and so would win only for as long as a quick failure is remembered.
    expect(run([() => ["success", 40], hangsOnce], { gap: 1100, calls: 20 }).got[1]).toBe(5)
  })

  it("does not shun a replica for one long job", () => {
    let calls = 0
    expect(run([well, () => ["success", ++calls === 50 ? 900 : 20]], { calls: 600 }).got[1]).toBeGreaterThan(280)
  })
})

describe("a record that is out of date", () => {
  const failing =
    (share: number, otherwise = well): Replica =>
    (call) =>
      (call.random() < share ? dead : otherwise)(call)
  const troubles: Record<string, Replica> = {
    "timed out": () => ["timeout", timeLimit],
    failed: dead,
    "failed half of their calls": failing(0.5),
    "were slow": () => ["success", 300],
    "answered 401": unauthorized
  }
  const cases = Object.keys(troubles).flatMap((trouble) => [1000, 50, 4].map((gap) => [trouble, gap] as const))

  it.each(cases)(
    "does not keep replicas that all %s from taking turns again, at a call every %i ms",
    (trouble, gap) => {
      const [begins, ends] = [60 * gap, 60 * gap + Math.max(4000, 60 * gap)]
      const replica = from(begins, from(ends, well, troubles[trouble]))
      // One that has rested takes 5 s to warm up.
      const settled = ends + Math.max(7000, 200 * gap)
      const { got } = run([replica, replica, replica], { gap, calls: settled / gap + 150, from: settled })
      expect(Math.min(...got)).toBeGreaterThanOrEqual(45)
    }
  )

  it("does not keep many replicas that were all slow from taking turns again", () => {
    const replica = from(8000, from(12_000, well, troubles["were slow"]))
    const { got } = run(Array(8).fill(replica), { gap: 50, calls: 640, from: 24_000 })
    expect(Math.min(...got)).toBeGreaterThan(15)
  })

  it("is cleared by answers such as 404 too", () => {
    const everyFifthMissing =
      (calls = 0): Replica =>
      () => [++calls % 5 === 0 ? "ignored" : "success", 20]
    const replicas = [1, 2, 3].map(() => from(20_000, from(24_000, everyFifthMissing(), dead)))
    const { got } = run(replicas, { gap: 50, calls: 980, from: 34_000 })
    expect(Math.min(...got)).toBeGreaterThan(90)
  })

  it.each([1000, 50, 4])("is not that of a replica which fails some calls, at a call every %i ms", (gap) => {
    expect(run([well, well, failing(0.3)], { gap, calls: 6000 }).got[2]).toBeLessThan(300)
  })

  it("does not give its share back to a replica that hangs for some calls", () => {
    const hanging: Replica = ({ random }) => (random() < 0.2 ? ["timeout", timeLimit] : ["success", 20])
    expect(run([well, well, hanging], { gap: 4, calls: 6000 }).got[2]).toBeLessThan(300)
  })
})

describe("resting", () => {
  it("spares a replica that always failed some calls, though its failures run on", () => {
    const flaky: Replica = ({ random }) => [random() < 0.5 ? "failure" : "success", 20]
    const slow: Replica = () => ["success", 300]
    expect(run([flaky, slow]).got[0]).toBeGreaterThan(1800)
  })

  it("does not follow from long jobs that all are given", () => {
    const mixed: Replica = ({ index, random }) => ["success", index % 100 < 6 || random() < 0.1 ? 400 : 5]
    expect(run([mixed, mixed, mixed], { gap: 500 }).rests).toEqual([])
  })

  it("is never in favour of a replica that answers 401", () => {
    const badRows: Replica = (call) => (call.index % 500 >= 495 ? dead : well)(call)
    expect(run([badRows, unauthorized]).rests).toEqual([])
  })

  it("does not leave a replica that has recovered at 401 shunned for good", () => {
    const { got } = run([well, from(5000, well, unauthorized)], { calls: 12_000, from: 110_000 })
    expect(got[1]).toBeGreaterThan(400)
  })

  it("costs fewer probes the longer it lasts", () => {
    expect(run([well, dead], { gap: 100 }).got[1]).toBeLessThan(15)
  })

  it("does not make every call a probe when calls are very few", () => {
    expect(run([well, dead], { gap: 60_000, calls: 100 }).got[1]).toBeLessThan(20)
  })

  it("ends for all once the list has nobody else", () => {
    const members = [1, 2].map(() => Object.assign(new Member(), { restsFor: "failures" as const }))
    new Rotation<Member>(() => {}).setMembers(members, 0)
    expect(members.map(({ restsFor }) => restsFor)).toEqual([undefined, undefined])
  })

  it("still brings probes to a replica that has moved from a busier tier", () => {
    const moved = Object.assign(new Member(), { restsFor: "failures" as const, chosenAtCall: 1_000_000 })
    const rotation = new Rotation<Member>(() => {})
    rotation.setMembers([new Member(), moved], 0)
    expect(Array.from({ length: 30 }, () => rotation.choose(1000))).toContain(moved)
  })

  it("ends within a minute even if calls are few", () => {
    const { got } = run([well, from(600_000, well, dead)], { gap: 1000, calls: 700, from: 600_000 })
    expect(got[1]).toBeGreaterThan(25)
  })
})

describe("a dead replica's share", () => {
  const slowed = from(5000, () => ["success", 700])
  const sentToDead = (seconds: number) =>
    run([slowed, dead], { calls: 100 * seconds, from: 1000 * (seconds - 1) }).got[1]

  it("is not passed on to one whose queue is building", () => {
    expect(sentToDead(7)).toBeGreaterThan(40)
  })

  it("is not passed on to one that says it is overloaded, since a resting one may have room", () => {
    expect(run([from(5000, () => ["overload", 1]), dead], { calls: 520, from: 5000 }).got[1]).toBeGreaterThan(5)
  })

  it("is passed on once the slowness has lasted without a timeout", () => {
    expect(sentToDead(30)).toBeLessThan(2)
  })

  it("is still not passed on then, if the queue has overflowed", () => {
    const overflowed = from(
      8000,
      from(9000, slowed, () => ["timeout", timeLimit]),
      slowed
    )
    expect(run([overflowed, dead], { calls: 3000, from: 29_000 }).got[1]).toBeGreaterThan(40)
  })
})

describe("an endpoint's record", () => {
  const attempt = (serial: number, isProbe = false) => ({
    sentAt: 0,
    chosenFor: isProbe ? ("probe" as const) : ("merit" as const),
    isProbe,
    serial,
    previous: undefined,
    next: undefined
  })
  const rotationOf = (...members: Array<Member>) => {
    const rotation = new Rotation<Member>(() => {})
    rotation.setMembers(members, 0)
    return rotation
  }

  it.each([
    [[5, 6, 7], 3],
    [[5, 7, 9], 1]
  ])("takes attempts %j that fail, with answers in between, for a run of %i", (serials, length) => {
    const member = new Member()
    for (const serial of serials) {
      member.didNotFail(false)
      member.failed(attempt(serial))
    }
    expect(member.failuresInARow).toBe(length)
  })

  it("goes by a probe's latency alone, since the rest is stale", () => {
    const member = Object.assign(new Member(), { latency: 500 })
    const probe = attempt(0, true)
    member.send(probe)
    member.answered(probe, 20, false)
    expect(member.latency).toBe(20)
  })

  it("does not win it the others' turns just for being idle while it warms up", () => {
    const [busy, warming] = [
      Object.assign(new Member(), { inFlight: 3 }),
      Object.assign(new Member(), { warmingSince: 0 })
    ]
    const rotation = rotationOf(busy, warming)
    const chosen = Array.from({ length: 110 }, () => rotation.choose(0))
    expect(Math.abs(chosen.filter((member) => member === warming).length - 10)).toBeLessThanOrEqual(1)
  })

  it("makes it no place for a retry without a pause, once it has failed a quarter of its calls", () => {
    const isWell = (failureRate: number) => rotationOf(Object.assign(new Member(), { failureRate })).hasWell(() => true)
    expect([isWell(0.2), isWell(0.3)]).toEqual([true, false])
  })
})
