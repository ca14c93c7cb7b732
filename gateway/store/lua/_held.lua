-- held:DESTINATION has the deliveries that wait because it failed, by when that was. They are due when it recovers.
-- One that may have arrived is scored as infinitely late, so that it is never picked to be sent again as a probe.

local function held_key(destination) return P .. 'held:' .. destination end

local function hold(r, may_probe)
  r.d[D_FAULTED] = now
  call('ZADD', held_key(r.d[D_DESTINATION]), may_probe and NOW or '+inf', r.id)
end

-- One that may have arrived also waits for a receipt.
local function waits_only_for_destination(r)
  local score = r.d[D_FAULTED] > 0 and call('ZSCORE', held_key(r.d[D_DESTINATION]), r.id)
  return score and score ~= 'inf'
end

local function unhold(r)
  if r.d[D_FAULTED] > 0 then call('ZREM', held_key(r.d[D_DESTINATION]), r.id) end
end

-- Makes the first of them due, as of when they failed, up to the score `last`. Returns how many.
local function release_held(destination, last, most)
  local ids = call('ZRANGE', held_key(destination), '-inf', last, 'BYSCORE', 'LIMIT', '0', most)
  for _, id in ipairs(ids) do
    local r = load(id)
    if r and OPEN[r.d[D_STATUS]] and r.d[D_LEASE] == '' then put_in_lane(r, r.d[D_FAULTED]) end
  end
  call_with('ZREM', held_key(destination), ids)
  return #ids
end
