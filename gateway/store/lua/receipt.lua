#!lua flags=allow-oom
-- uses totals lanes held lifecycle suppressions receipts
-- Record a provider's receipt for one of its own deliveries. One that outruns our own record of the send waits for it.

-- It may have been given to another provider since this one tried it.
local function is_theirs(r)
  for _, attempt in ipairs(r.d[D_ATTEMPTS]) do
    if attempt[A_PROVIDER] == input.provider then return true end
  end
  return provider_of(r.d[D_DESTINATION]) == input.provider
end

-- Most that name nothing are late, not early, so the oldest give way.
local function keep_for_later(reference, receipt)
  local MOST_MESSAGES, SECONDS = 2000, 600
  local key, index = P .. 'early:' .. reference, P .. 'early'
  if call('RPUSH', key, pack(receipt)) > MOST_EARLY_RECEIPTS then call('LPOP', key) end
  call('ZADD', index, INSTANT, reference)
  for _, each in ipairs({ key, index }) do call('EXPIRE', each, SECONDS) end
  if call('ZCARD', index) > MOST_MESSAGES then call('DEL', P .. 'early:' .. call('ZPOPMIN', index)[1]) end
end

local id = input.delivery ~= '' and input.delivery or call('GET', P .. 'reference:' .. input.reference)
if id then
  local r = load(id)
  if r and is_theirs(r) then apply_receipt(r, unpack(input.receipt)) end
else
  keep_for_later(input.reference, input.receipt)
end
flush()
return answer(closed)
