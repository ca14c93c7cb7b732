-- A lapsed claim is due, but behind the whole backlog of its lane. So leases:CHANNEL lists the claims too, by when they
-- end, and those of a dead worker get their old place back.
local leases_key, MOST_TAKEN_OVER, LOOK_AGAIN = P .. 'leases:' .. input.channel, 200, 250

local function note_leases(ids, ends)
  local scored = {}
  for position, id in ipairs(ids) do scored[2 * position - 1], scored[2 * position] = ends, id end
  call_with('ZADD', leases_key, scored)
end

local function forget_leases(ids) call_with('ZREM', leases_key, ids) end

local function take_over_lapsed()
  local done, waited_for = {}, {}
  for _, id in ipairs(call('ZRANGE', leases_key, '-inf', NOW, 'BYSCORE', 'LIMIT', '0', MOST_TAKEN_OVER)) do
    local r = load(id)
    local is_leased = r and OPEN[r.d[D_STATUS]] and r.d[D_LEASE] ~= ''
    if is_leased and may_yet_be_settled(r.d[D_LEASE]) then
      waited_for[#waited_for + 1] = id
    else
      if is_leased then put_in_lane(r, math.min(r.d[D_DUE], now)) end
      done[#done + 1] = id
    end
  end
  note_leases(waited_for, now + LOOK_AGAIN)
  forget_leases(done)
end
