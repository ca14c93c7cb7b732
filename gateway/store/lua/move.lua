#!lua flags=allow-oom
-- uses lifecycle
-- Move waiting deliveries from one lane to other destinations.
local destination, priority, tenant = input.destination, input.priority, input.tenant
local lane, provider, moved = lane_key(destination, priority, tenant), provider_of(destination), 0

for _, each in ipairs(input.moves) do
  local r, due = load(each[1]), tonumber(call('ZSCORE', lane, each[1]))
  local in_flight = r and due and r.d[D_LEASE] ~= '' and due > now
  if r and due and not in_flight then
    move(r, each[2], due)
    moved = moved + 1
  end
end
flush()

-- No worker comes to a provider that was removed, so none would find out that it has nothing left.
if call('EXISTS', lane) == 0 then call('ZREM', turns_key(destination, priority), tenant) end
for _, each in ipairs(PRIORITIES) do
  if call('EXISTS', turns_key(destination, each)) == 1 then return pack(moved) end
end
call('ZREM', destinations_key(provider), destination)
if call('EXISTS', destinations_key(provider)) == 0 then call('ZREM', providers_key(channel_of(provider)), provider) end
return pack(moved)
