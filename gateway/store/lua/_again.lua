-- Whether what a closed delivery was made of is still there.

local function needs_files(r) return r.d[D_CHANNEL] == 'email' end

local function has_lost_files(r)
  local envelope = needs_files(r) and not r.head[H_FILES][1] and call('HGET', r.key, 'e')
  return envelope and string.find(envelope, '"files":[{', 1, true)
end

-- Why it cannot be sent again, or nothing.
local function why_not_again(r)
  local d, secrets = r.d, r.head[H_SECRETS]
  if is_erased(r) then return 'its recipient was erased' end
  if d[D_STATUS] == 'failed' then
    if d[D_TOO_OLD] or secrets == SECRETS_ERASED then return 'its secrets were erased a day after it failed' end
  elseif secrets == SECRETS_ERASED then
    return 'its secrets were erased once nothing more was to be sent'
  elseif secrets ~= SECRETS_NONE and is_callers(d[D_DESTINATION]) then
    -- Nothing says whether it had any, and it must not go out under another signature.
    return 'any signing secrets of its own were erased when it closed'
  end
  if has_expired(r.head, now) then return 'it has expired' end
  if has_lost_files(r) then return 'its attachments were erased once nothing more was to be sent' end
end
