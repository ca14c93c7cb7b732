-- Idempotency keys expire by themselves, so their tenants are charged for them by the hour in which they do.
local key_charges = {}

local function take_key(key, holder, tenant, seconds)
  call('SET', P .. 'key:' .. key, holder, 'EX', seconds)
  add(key_charges, tenant, KEY_BYTES)
end

local function charge_for_keys(seconds)
  if not next(key_charges) then return end
  local hour = math.ceil((now / 1000 + seconds) / 3600)
  call('ZADD', P .. 'key:hours', hour * 3600000, hour)
  add_to_scores(P .. 'key:charges:' .. hour, key_charges)
  for tenant, bytes in pairs(key_charges) do add(holdings, tenant, bytes) end
end

-- Returns whether there may be more to do.
local function refund_expired_keys(most)
  local hour = call('ZRANGE', P .. 'key:hours', '-inf', NOW, 'BYSCORE', 'LIMIT', 0, 1)[1]
  if not hour then return false end
  local charges = call('ZPOPMIN', P .. 'key:charges:' .. hour, most)
  for position = 1, #charges, 2 do add(holdings, charges[position], -charges[position + 1]) end
  if #charges < 2 * most then call('ZREM', P .. 'key:hours', hour) end
  return true
end
