#!lua flags=allow-oom
-- uses suppressions choices
-- Format 1 wrote a STOP once for each tenant that there was. It becomes one for every tenant; and unless an old
-- process still needs them, those rows go. An opt-out named only an address, and becomes its owner's.
local tenant = input.tenant
local cursor, found = unpack(call('HSCAN', P .. 'suppressions:' .. tenant, input.cursor, 'COUNT', 500))
for position = 1, #found, 2 do
  local digest, own = found[position], unpack_(found[position + 1])
  local block = own[S_BLOCKS]['']
  -- One with the provider's words was a refusal of this tenant's text, not a reply.
  if block and block[BLOCK_REASON] == 'stop' and block[BLOCK_DETAIL] == '' then
    local shared = load_shared(digest)
    if not find_stop(shared, 'sms') then
      table.insert(shared[S_STOPS], new.Stop({ provider = 'sms', at = block[BLOCK_AT] }))
    end
    if own[S_ADDRESS] ~= '' and not holds(shared[S_KNOWN_TO], tenant) then
      shared[S_ADDRESS] = own[S_ADDRESS]
      table.insert(shared[S_KNOWN_TO], tenant)
    end
    save_suppression(EVERY_TENANT, digest, shared)
    if input.is_last then own[S_BLOCKS][''] = nil end
    save_suppression(tenant, digest, own)
  elseif position == 1 then
    call('ZADD', P .. 'suppressing', '0', tenant)
  end
  attribute_choices(tenant, digest)
end
return pack(cursor)
