-- A claim is a lease, and its end is the delivery's score in its lane. It is short, so that a dead worker's are soon
-- taken over. One that may only be slow, frozen or cut off is waited for longer, since taking over repeats its sends.
local FORGOTTEN_AFTER, BEATS_WITHIN = 60000, 2000

local function this_server(info) return string.match(info, 'run_id:(%x+)') or '' end

local function note_alive(worker, info)
  call('SET', P .. 'alive:' .. worker, pack({ now, this_server(info) }), 'PX', FORGOTTEN_AFTER)
end

-- When a process ends, the system closes its subscription. Another server never had it, and so cannot tell.
local function has_died(worker)
  local alive = load_packed('GET', P .. 'alive:' .. worker)
  if not alive then return true end
  return now - alive[1] > BEATS_WITHIN and alive[2] == this_server(call('INFO', 'server'))
    and call('PUBLISH', P .. 'worker:' .. worker, '') == 0
end

local waited_for = {}

-- Of a lease that has lapsed. It begins with its worker's name.
local function may_yet_be_settled(lease)
  if waited_for[lease] == nil then
    waited_for[lease] = is_just_back(P .. 'beat') or not has_died(string.match(lease, '^[^ ]*'))
      and now - (call('SET', P .. 'lapsed:' .. lease, NOW, 'NX', 'GET', 'PX', FORGOTTEN_AFTER) or now)
        < (SILENCE_SECONDS - LEASE_SECONDS) * 1000
  end
  return waited_for[lease]
end
