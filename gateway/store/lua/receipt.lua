#!lua flags=allow-oom
-- uses lifecycle suppressions receipts
-- Record a provider's receipts for its own deliveries. One that outruns our own record of the send waits for it.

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

-- The provider is still trying, so the status stays, and its words say why nothing has arrived.
local function note_delay(r, _, detail, _, cause)
  if r.d[D_STATUS] ~= 'sent' or is_erased(r) then return end
  r.d[D_REASON] = r.head[H_SECRETS] == SECRETS_NONE and detail or cause
  save(r)
end

for _, each in ipairs(input.receipts) do
  local id = each.delivery ~= '' and each.delivery or call('GET', P .. 'reference:' .. each.reference)
  local is_delay = each.receipt[1] == 'deferred'
  if id then
    local r, apply = load(id), is_delay and note_delay or apply_receipt
    if r and is_theirs(r) then apply(r, unpack(each.receipt)) end
  elseif not is_delay then
    keep_for_later(each.reference, each.receipt)
  end
end
flush()
return answer(closed)
