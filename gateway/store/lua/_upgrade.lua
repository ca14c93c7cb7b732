-- Format 1, as far as a record is concerned. upgrade.py goes looking for such records; any script that comes upon
-- one first calls this. No other script knows an older format.
--
-- A head had the notification's start where it now has the profile, and a delivery had no due time. A lane was
-- shared by all tenants, and an index was one tenant's and named the channel.
local OLD_START = 6

local function old_lane(d) return P .. 'lane:' .. d[D_PRIORITY] .. ':' .. d[D_DESTINATION] end

-- An old worker could not record what came of it, and it would be sent again.
local function is_in_flight(records)
  for _, r in ipairs(records) do
    if r.d[D_LEASE] ~= '' and (tonumber(call('ZSCORE', old_lane(r.d), r.id)) or 0) > now then return true end
  end
end

local function is_heavy(r)
  local envelope, bytes = r.d[D_CHANNEL] == 'email' and r.head[H_FILES][1] and call('HGET', r.key, 'e'), 0
  for _, file in ipairs(envelope and cjson.decode(envelope).files or {}) do bytes = bytes + file.size end
  return bytes > HEAVY_BYTES
end

local function move_to_new_keys(r, start)
  local head, d = r.head, r.d
  d[D_DUE], d[D_IS_FALLBACK], d[D_FAULTED], d[D_IS_HEAVY] = start, false, 0, is_heavy(r)
  local last_attempt = d[D_ATTEMPTS][#d[D_ATTEMPTS]]
  d[D_CHANGED] = last_attempt and last_attempt[A_AT] or head[H_SETTLED]
  d[D_SUSPECTED_IN], d[D_HAS_SUPPRESSED] = {}, ''
  call('HSET', r.key, r.number, pack(d))
  if d[D_STATUS] == 'standby' then return end
  call('ZREM', P .. 'index:' .. table.concat({ head[H_TENANT], head[H_CODE], d[D_CHANNEL], d[D_STATUS] }, '|'), r.id)
  set_listed(r, true)
  if OPEN[d[D_STATUS]] then
    put_in_lane(r, tonumber(call('ZSCORE', old_lane(d), r.id)) or start)
    call('ZREM', old_lane(d), r.id)
  end
  local failed_at = head[H_SECRETS] ~= SECRETS_NONE and call('ZSCORE', P .. 'failed-with-secrets', r.id)
  if failed_at then
    call('ZADD', P .. 'aging:dead-letters', failed_at, r.id)
    call('ZREM', P .. 'failed-with-secrets', r.id)
  end
end

local function charge(key, head, records)
  local deliveries, bytes = {}, call('HSTRLEN', key, 'p') + call('HSTRLEN', key, 'x') + call('HSTRLEN', key, 'e')
  for position, r in ipairs(records) do deliveries[position] = r.d end
  head[H_BYTES] = weigh(deliveries, bytes)
  use_files(head, 1)
  recharge(head)
end

-- Returns the head in today's format, or nothing if it must wait.
-- A script that only reads leaves what is stored as it is.
function bring_up(notification, head)
  local start = head[OLD_START]
  head[H_FORMAT], head[H_PROFILE], head[H_FALLBACK_AFTER] = FORMAT, '', 0
  head[H_BYTES], head[H_CHARGED] = 0, 0
  if CHANGES_RECORDS then
    local records = load_range(notification, head)
    if is_in_flight(records) then return end
    for _, r in ipairs(records) do move_to_new_keys(r, start) end
    charge(P .. 'n:' .. notification, head, records)
    call('HSET', P .. 'n:' .. notification, 'h', pack(head))
  end
  return head
end

-- An old worker reads only each tenant's own suppressions, and delivers what an old API accepts. Only that API sets
-- the key `probe`. upgrade_stops.lua clears these STOPs away once it has gone.
function tell_old_workers(block_for)
  for _, tenant in ipairs(call('EXISTS', P .. 'probe') == 1 and call('SMEMBERS', P .. 'old-tenants') or {}) do block_for(tenant) end
end
