/** The fleet's circuit, and the operator's order. Each change starts a round, which voids earlier votes and trials. */
export const circuit: string = /* lua */ `
local ORDER_LIFETIME = 24 * 60 * 60 * 1000
-- JSON here keeps 14 digits.
local LONGEST_OPEN = 1e12

-- Without a period, the circuit closes.
local function startRound(fleet, openFor, failedRounds)
  fleet.round = math.max(now, fleet.round + 1)
  fleet.votes = 0
  fleet.openUntil = openFor and now + math.min(math.ceil(openFor), LONGEST_OPEN) or 0
  fleet.failedRounds = failedRounds or 0
  fleet.trials = newFleet().trials
end

local function readOrder()
  local text = redis.call('GET', ORDER)
  local order = text and parse(text, { at = 0, mode = '' }) or { at = 0, mode = 'Reset' }
  corruptUnless(order.mode == 'Open' or order.mode == 'Closed' or order.mode == 'Reset')
  shaped(order, { endsAt = order.endsAt and 0, reason = order.reason and '' })
  return order
end

-- Release 0.1.0 repeats an order without its end and its reason, and may be the first to do so after a flush.
local function saysMore(known, stored)
  return known.at == stored.at and ((known.endsAt and not stored.endsAt) or (known.reason and not stored.reason))
end

-- Every member repeats the latest order that it knows, which is how an order outlives a flush.
local function latestOrder(fleet, stored, known)
  local order = (known.at > stored.at or saysMore(known, stored)) and known or stored
  -- An order ends in a reset, which release 0.1.0 obeys too. It is dated before any order that can follow this one.
  if order.endsAt and now >= order.endsAt then order = { at = order.at + 0.5, mode = 'Reset' } end
  if order.at > stored.at then startRound(fleet) end
  if order ~= stored then
    redis.call('SET', ORDER, cjson.encode(order), 'PX', ORDER_LIFETIME)
  elseif order.at > 0 then
    redis.call('PEXPIRE', ORDER, ORDER_LIFETIME)
  end
  return order
end

local function vote(fleet, member, report, instances, rebuilding)
  if not report.tripped then return end
  local quorum = math.max(2, math.ceil(instances * report.quorumPercent / 100))
  if fleet.votes + 1 >= quorum and not rebuilding then startRound(fleet, report.openBase) else member.vote = fleet.round end
end

-- Whether the round is bad, supposing that so many more of its trials are.
local function isBadWith(more, trials, size, report)
  local total = math.max(trials.calls, size)
  local moreSlow = report.hasSlowCall and more or 0
  return (trials.failures + more) * 100 >= report.failurePercent * total
    or (trials.slow + moreSlow) * 100 >= report.slowPercent * total
end

-- Adds the member's results to the round. Returns how many more trials it may run.
local function judgeTrials(fleet, report, instances)
  local trials = fleet.trials
  for field, more in pairs(report.results) do trials[field] = math.max(0, trials[field] + more) end
  local size = math.max(report.fewestTrials, math.floor(report.trialCalls / 2 ^ fleet.failedRounds))
  local toCome = size - trials.calls
  local failed = isBadWith(0, trials, size, report)
  if toCome <= 0 or (report.judgesEarly and failed == isBadWith(toCome, trials, size, report)) then
    local rounds = fleet.failedRounds + 1
    if failed then startRound(fleet, math.min(report.openMax, report.openBase * 2 ^ rounds), rounds) else startRound(fleet) end
    return 0
  end
  if not report.wantsTrials or now < fleet.openUntil then return 0 end
  -- Places whose results never came, because the call hung or the instance died or went quiet, are given again.
  if now - trials.issuedAt >= report.trialTimeout then trials.issued = trials.calls end
  local places = math.min(math.ceil(size / instances), size - trials.issued)
  if places <= 0 then return 0 end
  trials.issued = trials.issued + places
  trials.issuedAt = now
  return places
end

local function shareCircuit(fleet, member, report, storedOrder, instances, rebuilding)
  local order = latestOrder(fleet, storedOrder, report.order)
  local places = 0
  if report.round == fleet.round then
    if fleet.openUntil > 0 then places = judgeTrials(fleet, report, instances)
    else vote(fleet, member, report, instances, rebuilding) end
  end
  local openFor = math.max(0, fleet.openUntil - now)
  return { order = order, round = fleet.round, open = fleet.openUntil > 0, openFor = openFor, places = places }
end
`
