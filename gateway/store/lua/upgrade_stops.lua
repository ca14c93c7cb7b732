#!lua flags=allow-oom
-- uses suppressions
-- Format 1 wrote a STOP once for each tenant that there was. Those rows stay; this adds one for all later tenants.
local cursor, found = unpack(call('HSCAN', P .. 'suppressions:' .. input.tenant, input.cursor, 'COUNT', 500))
for position = 1, #found, 2 do
  local digest, block = found[position], unpack_(found[position + 1])[S_BLOCKS]['']
  -- One with the provider's words was a refusal of this tenant's text, not a reply.
  if block and block[BLOCK_REASON] == 'stop' and block[BLOCK_DETAIL] == '' and not load_suppression(EVERY_TENANT, digest) then
    local blocks = { [''] = new.Block({ reason = 'stop', detail = '', at = block[BLOCK_AT], lifted_by = input.tenants }) }
    save_suppression(EVERY_TENANT, digest, new.Suppressed({ address = '', blocks = blocks }))
  end
end
if found[1] then call('ZADD', P .. 'suppressing', '0', input.tenant) end
return pack(cursor)
