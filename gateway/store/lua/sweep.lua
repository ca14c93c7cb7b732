#!lua flags=allow-oom
-- uses totals lanes held lifecycle eviction
-- Housekeeping, a bounded amount at a time: expiry, late fallbacks, recoveries, retention,
-- eviction, and the secrets of failed deliveries.
local MOST, more = 200, false

local overdue = call('ZRANGE', P .. 'deadlines', '-inf', NOW, 'BYSCORE', 'LIMIT', 0, MOST)
for _, notification in ipairs(overdue) do
  if #closed >= 1000 then break end
  local head = load_head(notification)
  for _, r in ipairs(head and load_range(notification, head) or {}) do
    if OPEN[r.d[D_STATUS]] and r.d[D_LEASE] == '' then close_unsent(r, 'expired', 'It expired before it could be sent.') end
  end
  if head or call('EXISTS', P .. 'n:' .. notification) == 0 then
    call('ZREM', P .. 'deadlines', notification)
  else
    call('ZADD', P .. 'deadlines', now + 5000, notification) -- left to a process of another release
  end
end

local late = call('ZRANGE', P .. 'fallbacks', '-inf', NOW, 'BYSCORE', 'LIMIT', 0, MOST)
for _, id in ipairs(late) do
  local r, is_left_alone = load(id)
  if is_left_alone then call('ZADD', P .. 'fallbacks', now + 1000, id) else call('ZREM', P .. 'fallbacks', id) end
  if r and r.d[D_STATUS] == 'standby' then
    fall_back(r, true)
    wind_up(r)
    call('HSET', r.key, 'h', pack(r.head))
  end
end

local releasable = MOST
for _, destination in ipairs(call('SRANDMEMBER', P .. 'recovered', MOST)) do
  releasable = releasable - release_held(destination, '+inf', releasable)
  if releasable == 0 then break end
  call('SREM', P .. 'recovered', destination)
end

local function forget_secrets(notification, head)
  if not keeps_secrets(head) then return end
  erase_secrets(P .. 'n:' .. notification, head)
  release_files(head)
  for _, r in ipairs(load_range(notification, head)) do
    r.d[D_SECRETS] = {}
    save(r)
  end
end

-- A dead letter's day counts from its own failure, even while the notification's other deliveries go on.
local too_old = call('ZRANGE', P .. 'aging:dead-letters', '-inf', now - input.secret * 1000, 'BYSCORE', 'LIMIT', 0, MOST)
for _, id in ipairs(too_old) do
  local r = load(id)
  if r and r.d[D_STATUS] == 'failed' then
    r.d[D_SECRETS], r.d[D_TOO_OLD] = {}, true
    save(r)
  end
  call('ZREM', P .. 'aging:dead-letters', id)
end

for name, action in pairs({ done = purge, failed = purge, secret = forget_secrets }) do
  more = take_settled(name, now - input[name] * 1000, MOST, action) == MOST or more
end

-- Not only at intake: a full Redis fails readiness, and then no request comes to make room.
flush()
make_room(call('INFO', 'memory'), 0)

call('ZREMRANGEBYSCORE', P .. 'troubled', '-inf', now - TROUBLE_COUNTS_FOR_MS)
flush()
return pack({ closed, more or releasable == 0 or #overdue + #late + #too_old > 0 })
