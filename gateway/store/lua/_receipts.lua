-- Receipts come late, twice and out of order; a status only moves forward.
local MOST_EARLY_RECEIPTS = 10
local REPORTS_EACH_PART = { vonage = true }

-- A mail server may accept a mail and refuse it afterwards, and a text's later part may fail. Not so if the failure may be
-- that of another copy.
local function may_fail_once_delivered(r)
  local attempts = r.d[D_ATTEMPTS]
  for _, attempt in ipairs(attempts) do
    if attempt[A_KIND] == 'uncertain' then return false end
  end
  -- With no attempt yet, both receipts have outrun our record of the send.
  return r.d[D_CHANNEL] == 'email' or not attempts[1] or REPORTS_EACH_PART[attempts[#attempts][A_ADAPTER]]
end

local function apply_receipt(r, status, detail, suppression, cause)
  if r.head[H_SECRETS] ~= SECRETS_NONE then detail = cause or '' end -- it may quote them
  if is_erased(r) then detail = '' end
  if suppression ~= '' and not string.find(r.d[D_HAS_SUPPRESSED], suppression, 1, true) then -- it may be lifted by now
    suppress_recipient(r, suppression, detail)
    r.d[D_HAS_SUPPRESSED] = r.d[D_HAS_SUPPRESSED] .. suppression
    save(r)
  end
  local current = r.d[D_STATUS]
  if status == '' or current == status or current == 'bounced' or current == 'standby' then return end
  if current == 'delivered' and suppression ~= 'bounce' and not may_fail_once_delivered(r) then return end
  -- The receipt of an attempt that we gave up on cannot make a dead letter any deader.
  if status == 'bounced' and not (OPEN[current] or current == 'sent' or current == 'delivered') then return end
  close_unsent(r, status, status == 'bounced' and detail or '')
end

local function await_receipts(r, reference)
  call('SET', P .. 'reference:' .. reference, r.id, 'EX', input.retention)
  for _, early in ipairs(call('LPOP', P .. 'early:' .. reference, MOST_EARLY_RECEIPTS) or {}) do
    apply_receipt(r, unpack(unpack_(early)))
  end
end
