#!lua flags=no-writes
-- uses suppressions
-- What some tenants have stored about one address.
local found = {}
for _, tenant in ipairs(input.tenants) do
  local entry = load_suppression(tenant, input.digest)
  if entry then found[#found + 1] = { tenant, entry } end
end
return pack(found)
