#!lua flags=allow-oom
-- uses beat roster
-- A process says which providers its settings have, and hears whose backlog it should route again.
--
-- While settings are rolled out, processes differ, and one that has not heard of a provider must not take it for
-- removed. So a provider is removed only if no live process has it, and only the rules loaded last are acted on.
local ABANDONED_AFTER = 300000 -- with no process that has them, the rules loaded last give way to a live one's
local roster, beat, again = P .. 'configured', P .. 'configured-beat', {}
sign(roster, input.process, input.providers, input.rules)
note_beat(beat)

local configured, has_heard_all = count_signatures(roster), not is_just_back(beat)
for channel, rules in pairs(input.rules) do
  local latest, last_held = unpack(call('HMGET', P .. 'routing', channel, channel .. ' held'))
  local takes_over = input.just_loaded or not latest or (has_heard_all and now - last_held > ABANDONED_AFTER)
  if takes_over or latest == rules then
    call('HSET', P .. 'routing', channel, rules, channel .. ' held', NOW)
    for _, provider in ipairs(call('ZRANGE', providers_key(channel), 0, -1)) do
      local is_removed = has_heard_all and not configured[provider]
      if is_removed or (rules ~= (latest or '') and input.has[provider]) then again[#again + 1] = provider end
    end
  end
end
return pack(again)
