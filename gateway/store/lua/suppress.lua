#!lua flags=allow-oom
-- uses suppressions
-- Add a block on an address for some tenants.
local MOST_LOOKED_AT = 2000

-- A tenant that never wrote to this person does not get to read the address.
local function writers()
  local tenants, seen = {}, {}
  for _, id in ipairs(call('ZRANGE', P .. 'person:' .. input.digest, 0, MOST_LOOKED_AT - 1, 'REV')) do
    local head = load_packed('HGET', P .. 'n:' .. string.match(id, '^[^-]*'), 'h')
    local tenant = head and head[H_TENANT]
    if tenant and not seen[tenant] then tenants[#tenants + 1], seen[tenant] = tenant, true end
  end
  return tenants
end

local known_to = (input.unasked or input.tenants[1] == EVERY_TENANT) and writers() or {}
for _, tenant in ipairs(input.tenants) do
  local for_all = tenant == EVERY_TENANT
  local is_known = not input.unasked or (for_all and known_to[1]) or holds(known_to, tenant)
  suppress(tenant, input.digest, is_known and input.address or '', input.category, input.reason, '', for_all and known_to)
end
return pack(true)
