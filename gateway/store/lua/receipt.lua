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

local id = input.delivery ~= '' and input.delivery or call('GET', P .. 'reference:' .. input.reference)
if id then
  local r = load(id)
  if r and is_theirs(r) then apply_receipt(r, unpack(input.receipt)) end
else
  call('RPUSH', P .. 'early:' .. input.reference, pack(input.receipt))
  call('EXPIRE', P .. 'early:' .. input.reference, 600)
end
flush()
return answer(closed)
