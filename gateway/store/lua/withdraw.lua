#!lua flags=allow-oom
-- uses lifecycle
-- Cancel those of one person's deliveries that are this tenant's and open, with their fallbacks.
-- Returns how many of them it came to.
local done = 0
for _, id in ipairs(input.deliveries) do
  if is_spent() then break end
  local found = load(id)
  if found and found.head[H_TENANT] == input.tenant then
    local siblings = found.d[D_SIBLINGS]
    local records = siblings[1] and load_range(found.notification, found.head, unpack(siblings)) or { found }
    cancel_all(records, 'The recipient was deleted.')
  end
  done = done + 1
end
flush()
return answer({ done, closed })
