-- A roster is a hash of processes, each with when it last spoke and some providers.

local function sign(roster, process, providers, rules)
  call('HSET', roster, process, pack(new.Signature({ at = now, providers = providers, rules = rules })))
  local other = call('HRANDFIELD', roster)
  if load_packed('HGET', roster, other)[SIGNATURE_AT] < now - 60000 then call('HDEL', roster, other) end
end

local function live_signatures(roster)
  local live = {}
  for _, found in ipairs(call('HVALS', roster)) do
    local signature = unpack_(found)
    if signature[SIGNATURE_AT] > now - 10000 then live[#live + 1] = signature end
  end
  return live
end

-- How many live processes name each provider, and each channel.
local function count_signatures(roster)
  local by_provider, by_channel = {}, {}
  for _, signature in ipairs(live_signatures(roster)) do
    local channels = {}
    for _, provider in ipairs(signature[SIGNATURE_PROVIDERS]) do
      by_provider[provider], channels[channel_of(provider)] = (by_provider[provider] or 0) + 1, true
    end
    for channel in pairs(channels) do by_channel[channel] = (by_channel[channel] or 0) + 1 end
  end
  return by_provider, by_channel
end
