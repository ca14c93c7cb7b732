#!lua flags=allow-oom
-- uses lifecycle
-- Bring up some of the records that one of format 1's lanes or indexes lists, past the first `input.skip`.
-- Returns how many entries stay at its front, and whether there are more behind them.
local MOST = 300
local key, skip, done = P .. input.key, input.skip, 0

local ids = call('ZRANGE', key, skip, skip + MOST - 1)
for _, id in ipairs(ids) do
  if done >= MOST then break end
  local notification = string.match(id, '^[^-]*')
  local head = load_packed('HGET', P .. 'n:' .. notification, 'h')
  local is_old = head and head[H_FORMAT] < FORMAT
  done = done + (is_old and head[H_COUNT] or 1)
  if is_old and not bring_up(notification, head) then skip = skip + 1 else call('ZREM', key, id) end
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
  if index then
    call('SREM', P .. 'indexes', index)
    call('SADD', P .. 'old-tenants', tenant)
  end
  -- An old worker may have made this tenant's first suppression.
  if tenant and call('EXISTS', P .. 'suppressions:' .. tenant) == 1 then call('ZADD', P .. 'suppressing', '0', tenant) end
end
if call('EXISTS', P .. 'indexes') == 0 then
  for _, channel in ipairs(input.channels) do call('DEL', P .. 'lanes:' .. channel, P .. 'breakers:' .. channel) end
end
return pack({ skip, call('ZCARD', key) > skip })
