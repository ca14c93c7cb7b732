#!lua flags=allow-oom
-- uses suppressions
-- STOP or START, said to one provider's number.
local digest, provider = input.digest, input.provider
local shared = load_shared(digest)
local stops, earlier = shared[S_STOPS], find_stop(shared, provider)
if earlier then table.remove(stops, earlier) end

if input.given then
  for _, stop in ipairs(stops) do
    if not holds(stop[STOP_STARTED_ON], provider) then table.insert(stop[STOP_STARTED_ON], provider) end
  end
  -- A provider that knew of the STOP may have refused some tenants' texts for it. Without a name, it was the default.
  for _, tenant in ipairs(input.refused) do
    local own = load_suppression(tenant, digest)
    local block = own and own[S_BLOCKS]['']
    if block and block[BLOCK_REASON] == 'stop' and (block[BLOCK_PROVIDER] or channel_of(provider)) == provider then
      own[S_BLOCKS][''] = nil
      save_suppression(tenant, digest, own)
    end
  end
else
  stops[#stops + 1] = new.Stop({ provider = provider, at = now, tenants = input.tenants })
  shared[S_KNOWN_TO] = writers_to(digest)
  if shared[S_KNOWN_TO][1] then shared[S_ADDRESS] = input.address end
  local block = new.Block({ reason = 'stop', detail = '', at = now, provider = provider })
  if provider == channel_of(provider) then tell_old_workers(function(tenant) suppress(tenant, digest, '', '', block) end) end
end
save_suppression(EVERY_TENANT, digest, shared)
return pack(true)
