#!lua flags=allow-oom
-- uses beat roster
-- A process says which providers its settings have, and hears whose backlog it should route again.
--
-- While settings are rolled out, processes differ, and one that has not heard of a provider must not take it for
-- removed. So a provider is removed only if no live process has it, and only the rules loaded last are acted on.
local roster, beat, again = P .. 'configured', P .. 'configured-beat', {}
sign(roster, input.process, input.providers)
note_beat(beat)

local configured, has_heard_all = count_signatures(roster), not is_just_back(beat)
for channel, rules in pairs(input.rules) do
  local latest = call('HGET', P .. 'routing', channel) or ''
  local have_changed = input.just_loaded and latest ~= rules
  if have_changed then call('HSET', P .. 'routing', channel, rules) end
  for _, provider in ipairs((have_changed or latest == rules) and call('ZRANGE', providers_key(channel), 0, -1) or {}) do
    local is_removed = has_heard_all and not configured[provider]
    if is_removed or (have_changed and input.has[provider]) then again[#again + 1] = provider end
  end
end
return pack(again)
