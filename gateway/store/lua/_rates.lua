-- Token buckets that all workers share. One holds a tenth of a second's worth.
local RESERVATION_LASTS, LOOK_AGAIN = 1000, 2000

local function rate_of(tenant) return tonumber(call('HGET', P .. 'tenant:' .. tenant, 'rate')) or 0 end

local function tenant_bucket_key(channel, tenant) return P .. 'rate:' .. channel .. ':' .. tenant end

local function open_bucket(key, rate)
  local stored = call('HMGET', key, 'tokens', 'at')
  local refilled = stored[1] and stored[1] + math.max(now - stored[2], 0) * rate / 1000 or math.huge
  return { key = key, rate = rate, tokens = math.min(refilled, 1 + rate / 10) }
end

local function next_token(bucket) return now + math.ceil((1 - bucket.tokens) * 1000 / bucket.rate) end

local function take_tokens(bucket, count)
  if count == 0 then return end
  bucket.tokens = bucket.tokens - count
  call('HSET', bucket.key, 'tokens', bucket.tokens, 'at', NOW)
  call('PEXPIREAT', bucket.key, math.max(next_token(bucket), now) + RESERVATION_LASTS) -- by then it is full
end

-- Calls `claim` with how many a tenant's rate lets this lane send now. `claim` returns how many it took, and when
-- the lane next has work; this returns when to come back.
--
-- A tenant's lanes share its bucket. One that finds it empty reserves the next token, so that they are served in
-- turn, and thousands of them do not all come back for each token.
local function at_tenants_rate(bucket, lane, claim)
  local reserved = tonumber(call('HGET', bucket.key, lane))
  if not reserved or reserved <= now then
    local paid_for = reserved and reserved > now - RESERVATION_LASTS and 1 or 0
    if reserved then call('HDEL', bucket.key, lane) end
    local taken, next_due = claim(paid_for + math.max(math.floor(bucket.tokens), 0))
    take_tokens(bucket, taken - paid_for)
    if next_due > now or bucket.tokens >= 1 then return next_due end
    reserved = next_token(bucket)
    call('HSET', bucket.key, lane, reserved)
    take_tokens(bucket, 1)
  end
  return math.min(reserved, now + LOOK_AGAIN) -- the rate may be raised meanwhile
end
