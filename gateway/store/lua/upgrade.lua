#!lua flags=allow-oom
-- uses totals lanes held lifecycle beat
-- Bring up some of the records that one of format 1's lanes or indexes lists, past the first `input.skip`.
-- Returns how many entries stay at its front, and whether there are more behind them.
local MOST = 300
local key, skip, done = P .. input.key, input.skip, 0

-- An old worker could not record what came of it, and it would be sent again.
local function is_in_flight(notification, head)
  for _, r in ipairs(head[H_OPEN] > 0 and load_range(notification, head) or {}) do
    local lease_ends = r.d[D_LEASE] ~= '' and tonumber(call('ZSCORE', old_lane(r.d), r.id))
    if lease_ends and (lease_ends > now or is_just_back(P .. 'beat')) then return true end
  end
end

local ids = call('ZRANGE', key, skip, skip + MOST - 1)
for _, id in ipairs(ids) do
  if done >= MOST then break end
  local notification = string.match(id, '^[^-]*')
  local head = load_packed('HGET', P .. 'n:' .. notification, 'h')
  local is_old = head and head[H_FORMAT] < FORMAT
  if is_old and is_in_flight(notification, head) then
    skip, done = skip + 1, done + head[H_COUNT]
  else
    if is_old then bring_up(notification, head) end
    call('ZREM', key, id)
    done = done + (is_old and head[H_COUNT] or 1)
  end
end
flush()

-- The lists of settled notifications get names that an old process does not know: it would put them out of order.
for _, name in ipairs({ 'done', 'failed', 'secret' }) do
  local old, current = P .. 'settled:' .. name, P .. 'aging:' .. name
  if call('LLEN', old) > call('LLEN', current) then
    call_with('RPUSH', old, call('LRANGE', current, 0, -1))
    call('RENAME', old, current)
  else
    call_with('RPUSH', current, call('LRANGE', old, 0, -1))
    call('DEL', old)
  end
end

if call('EXISTS', key) == 0 then
  local index, tenant = string.match(input.key, '^index:(([^|]*).*)')
  if index then call('SREM', P .. 'indexes', index) end
  -- An old worker may have made this tenant's first suppression.
  if tenant and call('EXISTS', P .. 'suppressions:' .. tenant) == 1 then call('ZADD', P .. 'suppressing', '0', tenant) end
end
if call('EXISTS', P .. 'indexes') == 0 then
  for _, channel in ipairs(input.channels) do call('DEL', P .. 'lanes:' .. channel, P .. 'breakers:' .. channel) end
end
return pack({ skip, call('ZCARD', key) > skip })
