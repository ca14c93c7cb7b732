-- Receipts come late, twice and out of order; a status only moves forward.
local MOST_EARLY_RECEIPTS = 10
local REPORTS_EACH_PART = { vonage = true }

-- Whether a failure that follows a delivery is that of another part, and not of another copy.
local function came_in_parts(r)
  local attempts = r.d[D_ATTEMPTS]
  for _, attempt in ipairs(attempts) do
    if attempt[A_KIND] == 'uncertain' then return false end
  end
  -- With no attempt yet, both receipts have outrun our record of the send.
  if not attempts[1] then return r.d[D_CHANNEL] == 'sms' end
  return REPORTS_EACH_PART[attempts[#attempts][A_ADAPTER]]
end

local function apply_receipt(r, status, detail, suppression, cause)
  if r.head[H_SECRETS] ~= SECRETS_NONE then detail = cause or '' end -- it may quote them
  if is_erased(r) then detail = '' end
  if suppression ~= '' then suppress_recipient(r, suppression, detail) end
  local current = r.d[D_STATUS]
  if status == '' or current == status or current == 'bounced' or current == 'standby' then return end
  -- A mail server may accept a mail and only then find that the mailbox does not exist.
  if current == 'delivered' and suppression ~= 'bounce' and not came_in_parts(r) then return end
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
