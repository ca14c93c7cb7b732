#!lua flags=allow-oom
-- uses lifecycle eviction keys unfinished
-- Housekeeping, a bounded amount at a time and the most pressing first: late fallbacks, recoveries, expiry,
-- the secrets of failed deliveries, retention and eviction.
local MOST, more = 200, false

clear_up_unfinished()

-- Applies `action` to the members of a sorted set that were due by `latest`.
local function each_due(name, latest, action)
  for _, member in ipairs(call('ZRANGE', P .. name, '-inf', latest, 'BYSCORE', 'LIMIT', 0, MOST)) do
    more = true
    if is_spent() then return end
    action(member)
  end
end

each_due('fallbacks', NOW, function(id)
  local r, is_left_alone = load(id)
  if is_left_alone then call('ZADD', P .. 'fallbacks', now + 1000, id) else call('ZREM', P .. 'fallbacks', id) end
  if r and r.d[D_STATUS] == 'standby' then
    fall_back(r, true)
    wind_up(r)
    call('HSET', r.key, 'h', pack(r.head))
  end
end)

local releasable = MOST
for _, destination in ipairs(call('SRANDMEMBER', P .. 'recovered', MOST)) do
  releasable = releasable - release_held(destination, '+inf', releasable)
  if releasable == 0 then break end
  call('SREM', P .. 'recovered', destination)
end

each_due('deadlines', NOW, function(notification)
  local head, is_left_alone = load_head(notification)
  if is_left_alone then return call('ZADD', P .. 'deadlines', now + 5000, notification) end
  for _, r in ipairs(head and load_range(notification, head) or {}) do
    if OPEN[r.d[D_STATUS]] and r.d[D_LEASE] == '' then
      if has_closed_enough() then return end
      close_unsent(r, 'expired', 'It expired before it could be sent.')
    end
  end
  call('ZREM', P .. 'deadlines', notification)
end)

-- A dead letter's day counts from its own failure, even while the notification's other deliveries go on.
each_due('aging:dead-letters', now - input.secret * 1000, function(id)
  local r = load(id)
  if r and r.d[D_STATUS] == 'failed' then
    r.d[D_SECRETS], r.d[D_TOO_OLD] = {}, true
    save(r)
  end
  call('ZREM', P .. 'aging:dead-letters', id)
end)

local function forget_secrets(notification, head)
  if not keeps_secrets(head) then return end
  local key = P .. 'n:' .. notification
  erase_secrets(key, head)
  release_files(head)
  call('HSET', key, 'h', pack(head))
  for _, r in ipairs(load_range(notification, head)) do
    if r.d[D_SECRETS][1] then
      r.d[D_SECRETS] = {}
      call('HSET', key, r.number, pack(r.d))
    end
  end
end

for _, name in ipairs({ 'secret', 'failed', 'done' }) do
  local action = name == 'secret' and forget_secrets or purge
  more = take_settled(name, now - input[name] * 1000, MOST, action) == MOST or more
end

more = refund_expired_keys(MOST) or more
call('ZREMRANGEBYSCORE', P .. 'troubled', '-inf', now - TROUBLE_COUNTS_FOR_MS)
flush()
evict(0)
return pack({ closed, more or releasable == 0 or is_spent() })
