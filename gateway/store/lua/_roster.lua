-- A roster is a hash of processes, each with when it last spoke and some providers.

local function sign(roster, process, providers)
  call('HSET', roster, process, pack(new.Signature({ at = now, providers = providers })))
  local other = call('HRANDFIELD', roster)
  if load_packed('HGET', roster, other)[SIGNATURE_AT] < now - 60000 then call('HDEL', roster, other) end
end

-- How many live processes name each provider, and each channel.
local function count_signatures(roster)
  local by_provider, by_channel = {}, {}
  for _, found in ipairs(call('HVALS', roster)) do
    local signature, channels = unpack_(found), {}
    for _, provider in ipairs(signature[SIGNATURE_AT] > now - 10000 and signature[SIGNATURE_PROVIDERS] or {}) do
      by_provider[provider], channels[channel_of(provider)] = (by_provider[provider] or 0) + 1, true
    end
    for channel in pairs(channels) do by_channel[channel] = (by_channel[channel] or 0) + 1 end
  end
  return by_provider, by_channel
end
