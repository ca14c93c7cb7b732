#!lua flags=allow-oom
-- uses suppressions
-- Lift a block for some tenants. With a reason, only a block for that reason is lifted.
local digest, category = input.digest, input.category

local function liftable(entry)
  local block = entry and entry[S_BLOCKS][category]
  return block and (input.reason == '' or block[BLOCK_REASON] == input.reason) and block
end

for _, tenant in ipairs(input.tenants) do
  local own = load_suppression(tenant, digest)
  if liftable(own) then
    own[S_BLOCKS][category] = nil
    save_suppression(tenant, digest, own)
  end
  local shared = input.exempt and load_suppression(EVERY_TENANT, digest)
  local block = liftable(shared)
  if block and not holds(block[BLOCK_LIFTED_BY], tenant) then
    table.insert(block[BLOCK_LIFTED_BY], tenant)
    save_suppression(EVERY_TENANT, digest, shared)
  end
end
return pack(true)
