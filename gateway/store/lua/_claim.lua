-- Claiming due deliveries. A channel's providers take turns, a provider's destinations do, and within a priority
-- a destination's tenants do: whoever was served and still has due work goes to the back of the line.
-- Each function from `claim_from_lane` on returns when what it was given next has work.
local LEASE_ENDS = string.format('%d', now + input.lease_ms)
-- How many more tenants than could be served are looked at, since some may turn out to have nothing to send.
local SPARE_TURNS = 16
local NONE = {}
local FREE, IN_FLIGHT = 1, 2
local NO_FIRST_SLOT_WAITS = 50
local STRANGERS_AT_A_TIME = 48 -- in a crowd, since opening many connections at once holds up the worker

local claims, content_sent, profiles = {}, {}, {}

-- A burst of heavy mails would fill the worker's memory, so they go a few at a time. Each provider may always have
-- one, so that one that stalls stops no other's.
local HEAVY_AT_ONCE, HEAVY_WAITS = 8, 20
local heavy_in_flight = 0
for _, count in pairs(input.heavy) do heavy_in_flight = heavy_in_flight + count end

local function has_room_for(r)
  if not r.d[D_IS_HEAVY] then return true end
  return heavy_in_flight < HEAVY_AT_ONCE or (input.heavy[provider_of(r.d[D_DESTINATION])] or 0) == 0
end

-- What has been refused goes from the tenant's senders of today: they may have been mended since. Not so what may have
-- arrived, which must keep its Message-ID.
local function mended_profile(r)
  local attempts = r.d[D_ATTEMPTS]
  if not attempts[1] or r.head[H_PROFILE] == '' then return '' end
  for _, attempt in ipairs(attempts) do
    if attempt[A_KIND] == 'uncertain' then return '' end
  end
  return call('HGET', P .. 'tenant:' .. r.head[H_TENANT], 'profile') or '{}'
end

-- Returns 'no room' if it must stay at the front of its lane.
local function claim(lane, id, limits)
  local r, is_left_alone = load(id)
  if is_left_alone then return call('ZADD', lane, LEASE_ENDS, id) end
  if not r then return call('ZREM', lane, id) end
  if not has_room_for(r) then return 'no room' end
  if not passes_gate(r) then return end
  local head, d = r.head, r.d
  if d[D_IS_HEAVY] then
    heavy_in_flight = heavy_in_flight + 1
    add(input.heavy, provider_of(d[D_DESTINATION]), 1)
  end
  unhold(r)
  d[D_LEASE] = input.lease
  call('HSET', r.key, r.number, pack(d))
  -- What deliveries share travels once.
  local content = not content_sent[r.key] and call('HMGET', r.key, 'p', 'x', 'e') or NONE
  content_sent[r.key] = true
  local version, destination = head[H_PROFILE], d[D_DESTINATION]
  if version ~= '' and not profiles[version] then profiles[version] = call('HGET', P .. 'blob:' .. version, 'content') end
  local avoids = healths[destination] and failover_goes_first(destination, limits, d[D_FAILURES])
  claims[#claims + 1] = new.Claim({
    id = id, notification = r.notification, tenant = head[H_TENANT], code = head[H_CODE], template = head[H_TEMPLATE],
    profile = version, category = head[H_CATEGORY], due = d[D_DUE], destination = destination,
    lane = lane, attempts = #d[D_ATTEMPTS], failures = d[D_FAILURES], failover_first = avoids, standing = standing_of(r),
    target = d[D_TARGET], is_heavy = d[D_IS_HEAVY], senders_from = mended_profile(r), secrets = d[D_SECRETS],
    content = content, blamed = blamed_accounts(r),
  })
end

local function claim_from_lane(lane, wanted, limits, probing)
  -- A probe takes the newest: the likeliest to differ from those that failed, and to be urgent.
  local due = probing and call('ZRANGE', lane, NOW, '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', wanted + 1)
    or call('ZRANGE', lane, '-inf', NOW, 'BYSCORE', 'LIMIT', '0', wanted + 1)
  local first, leases, next_due = #claims + 1, {}, due[wanted + 1] and now
  for position = 1, math.min(#due, wanted) do
    if claim(lane, due[position], limits) == 'no room' then
      next_due = now + HEAVY_WAITS
      break
    end
  end
  for position = first, #claims do leases[#leases + 1], leases[#leases + 2] = LEASE_ENDS, claims[position][C_ID] end
  call_with('ZADD', lane, leases)
  return next_due or first_score(lane)
end

-- `probing` is false, or says which tenants may not, and until when.
local function claim_from_tenant(tenant, lane, wanted, limits, probing)
  if probing and holds(probing.but_for, tenant) then return probing.pause_ends end
  local stall_ends = stalled_until(lane)
  if stall_ends > now then return stall_ends end
  local rate = rate_of(tenant)
  if rate == 0 then return claim_from_lane(lane, wanted, limits, probing) end
  return at_tenants_rate(open_bucket(tenant_bucket_key(input.channel, tenant), rate), lane, function(allowed)
    local before = #claims
    local next_due = claim_from_lane(lane, math.min(wanted, allowed), limits, probing)
    return #claims - before, next_due
  end)
end

local function claim_in_turns(destination, priority, limit, limits, probing)
  local key, wanted = turns_key(destination, priority), limit - #claims
  local line = call('ZRANGE', key, '0', wanted + SPARE_TURNS, 'WITHSCORES')
  local waiting, served, scores, next_due = 0, 0, {}, math.huge
  while waiting < wanted + SPARE_TURNS and (tonumber(line[2 * waiting + 2]) or math.huge) <= instant do waiting = waiting + 1 end
  while served < waiting and #claims < limit do
    local tenant, share = line[2 * served + 1], math.ceil((limit - #claims) / (waiting - served))
    local due = claim_from_tenant(tenant, lane_key(destination, priority, tenant), share, limits, probing)
    if due == math.huge then
      call('ZREM', key, tenant)
    else
      scores[#scores + 1] = as_score(due)
      scores[#scores + 1] = tenant
    end
    served, next_due = served + 1, math.min(next_due, due)
  end
  call_with('ZADD', key, scores)
  return math.min(next_due, tonumber(line[2 * served + 2]) or math.huge)
end

local function claim_by_priority(destination, wanted, limits, probing)
  local limit, next_due = #claims + wanted, math.huge
  for _, priority in ipairs(PRIORITIES) do
    next_due = math.min(next_due, claim_in_turns(destination, priority, limit, limits, probing))
    if next_due <= instant then break end -- or what is less urgent would overtake it
  end
  return next_due
end

-- With nothing else due, what is held takes turns at finding out whether the destination is back.
local function probe(destination, is_idle, limits)
  local pause_ends, before = healths[destination][HEALTH_PAUSE_ENDS], #claims
  local earliest = next_probe(destination, is_idle)
  if earliest > now then
    local but_for = tenants_paused_at(destination)
    if not but_for then return earliest end
    return math.min(earliest, claim_by_priority(destination, 1, limits, { but_for = but_for, pause_ends = earliest }))
  end
  local next_due = claim_by_priority(destination, 1, limits, { but_for = NONE })
  if #claims > before then
    changed_healths[destination] = limits -- pauses it again
    return now
  end
  if next_due <= instant or call('ZCOUNT', held_key(destination), '-inf', '(+inf') == 0 then return next_due end
  if pause_ends > now then return math.min(next_due, pause_ends) end
  release_held(destination, '(+inf', 1)
  return now
end

local function claim_from_destination(destination, free, is_idle, limits)
  if health_of(destination) and is_paused(destination) then return probe(destination, is_idle, limits) end
  return claim_by_priority(destination, free, limits, false)
end

local function requeue(key, member, due)
  if due == math.huge then call('ZREM', key, member) else call('ZADD', key, as_score(due), member) end
end

-- The due destinations, in the order in which to serve them. Behind a crowd of hanging ones a healthy one would wait
-- its turn for seconds, so then some places go to those that the worker knows, and some to those that came last.
local function next_in_line(key, known, wanted, full)
  local line, slots = {}, input.slots
  if slots.in_a_crowd then
    for destination, own in pairs(known) do
      local is_due = own[FREE] > 0 and (tonumber(call('ZSCORE', key, destination)) or math.huge) <= instant
      if is_due and #line < wanted / 2 then line[#line + 1] = destination end
    end
    if slots.first == 0 then return line end
    wanted = math.min(wanted, STRANGERS_AT_A_TIME)
    local newest = call('ZRANGE', key, INSTANT, '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', math.ceil(wanted / 4))
    for _, destination in ipairs(newest) do line[#line + 1] = destination end
  end
  local oldest = call('ZRANGE', key, '-inf', INSTANT, 'BYSCORE', 'LIMIT', '0', wanted + full)
  if not line[1] then return oldest end
  for _, destination in ipairs(oldest) do
    if wanted > 0 and not (known[destination] and known[destination][FREE] == 0) then
      line[#line + 1], wanted = destination, wanted - 1
    end
  end
  return line
end

-- Also returns when it next has work at a destination where this worker has a free slot.
local function claim_from_provider(provider, limits)
  local key, known, first = destinations_key(provider), input.slots.by_provider[provider] or {}, input.slots.first
  if limits[L_CONCURRENCY] > 0 then first = math.min(first, limits[L_CONCURRENCY]) end
  local bucket = limits[L_RATE] > 0 and open_bucket(P .. 'rate:' .. provider, limits[L_RATE])
  local before, full = #claims, 0
  local limit = bucket and math.min(input.room, before + math.floor(bucket.tokens)) or input.room
  for _, own in pairs(known) do full = full + (own[FREE] == 0 and 1 or 0) end
  for _, destination in ipairs(limit > before and next_in_line(key, known, limit - before, full) or NONE) do
    local own, claimed = known[destination] or { first, 0 }, #claims
    if own[FREE] > 0 and claimed < limit then
      local wanted = math.min(own[FREE], limit - claimed)
      requeue(key, destination, claim_from_destination(destination, wanted, own[IN_FLIGHT] == 0, limits))
      own[FREE], own[IN_FLIGHT] = own[FREE] - #claims + claimed, own[IN_FLIGHT] + #claims - claimed
      known[destination], full = own, full + (own[FREE] == 0 and 1 or 0)
    end
  end
  local line, for_us = call('ZRANGE', key, '0', full, 'WITHSCORES'), math.huge
  for position = #line - 1, 1, -2 do
    if not known[line[position]] or known[line[position]][FREE] > 0 then for_us = tonumber(line[position + 1]) end
  end
  if bucket then take_tokens(bucket, #claims - before) end
  local paced = bucket and next_token(bucket) or 0
  if first == 0 and #claims == before then for_us = math.max(for_us, now + NO_FIRST_SLOT_WAITS) end
  return math.max(tonumber(line[2]) or math.huge, paced), math.max(for_us, paced)
end

-- Returns when this worker could claim more, unless one of its sends ends first.
local function claim_from_channel()
  local key, soonest = providers_key(input.channel), math.huge
  local line = call('ZRANGE', key, '0', '-1', 'WITHSCORES')
  for position = 1, #line, 2 do
    local provider, for_us = line[position], tonumber(line[position + 1])
    local limits = input.providers[provider] -- none for a provider that this worker leaves to others
    if limits and for_us <= instant and #claims < input.room then
      local for_all
      for_all, for_us = claim_from_provider(provider, limits)
      requeue(key, provider, for_all)
    end
    if limits then soonest = math.min(soonest, for_us) end
  end
  return soonest
end
