#!lua flags=allow-oom
-- uses totals lanes held lifecycle suppressions receipts
-- Record a provider's receipt for one of its own deliveries. One that outruns our own record of the send waits for it.
local id = input.delivery ~= '' and input.delivery or call('GET', P .. 'reference:' .. input.reference)
if id then
  local r = load(id)
  if r and provider_of(r.d[D_DESTINATION]) == input.provider then apply_receipt(r, unpack(input.receipt)) end
else
  call('RPUSH', P .. 'early:' .. input.reference, pack(input.receipt))
  call('EXPIRE', P .. 'early:' .. input.reference, 600)
end
flush()
return pack(closed)
