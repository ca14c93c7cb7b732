#!lua flags=allow-oom
-- uses totals lanes held lifecycle
-- Queue failed deliveries again. Returns how many, and a reason for each that cannot be.
local replayed, refusals = 0, {}
for _, id in ipairs(input.ids) do
  local r = load(id)
  if r and r.d[D_STATUS] == 'failed' then
    if is_erased(r) then
      refusals[#refusals + 1] = 'its recipient was erased'
    elseif r.d[D_TOO_OLD] or r.head[H_SECRETS] == SECRETS_ERASED then
      refusals[#refusals + 1] = 'its secrets were erased a day after it failed'
    elseif has_expired(r.head, now) then
      refusals[#refusals + 1] = 'it has expired'
    else
      replayed = replayed + 1
      r.d[D_STOP] = false
      if not input.dry_run then reopen(r) end
    end
  end
end
flush()
return answer({ replayed, refusals })
