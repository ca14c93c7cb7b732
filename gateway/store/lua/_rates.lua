-- Token buckets that all workers share. One holds a tenth of a second's worth.

local function open_bucket(key, rate)
  local stored = call('HMGET', key, 'tokens', 'at')
  local refilled = stored[1] and stored[1] + math.max(now - stored[2], 0) * rate / 1000 or math.huge
  return { key = key, rate = rate, tokens = math.min(refilled, 1 + rate / 10) }
end

-- Returns when it next has a token.
local function take_tokens(bucket, count)
  if count > 0 then
    bucket.tokens = bucket.tokens - count
    call('HSET', bucket.key, 'tokens', bucket.tokens, 'at', NOW)
    call('PEXPIRE', bucket.key, math.ceil(1000 / bucket.rate) + 1000) -- by then it is full
  end
  return now + math.ceil((1 - bucket.tokens) * 1000 / bucket.rate)
end
