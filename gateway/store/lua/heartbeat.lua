#!lua flags=allow-oom
-- uses beat leases roster
-- A worker says that it lives, and hears how many milliseconds from now each of its channels has work for it.
sign(P .. 'delivering', input.worker, input.providers, {})
note_beat(P .. 'beat')
local info = call('INFO', 'server', 'memory')
note_alive(input.worker, info)

local soonest, waits = {}, {}
for _, provider in ipairs(input.providers) do
  local channel = channel_of(provider)
  local due = tonumber(call('ZSCORE', providers_key(channel), provider))
  if due then soonest[channel] = math.min(soonest[channel] or due, due) end
end
for channel, due in pairs(soonest) do waits[#waits + 1] = { channel, math.floor(due - now) } end
return pack(new.Outlook({ waits_ms = waits, memory_share = memory_share(info, 0) }))
