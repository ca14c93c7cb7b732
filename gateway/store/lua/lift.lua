#!lua flags=allow-oom
-- uses suppressions choices
-- Lift a tenant's block; with a reason, only one for that reason. Without, what holds for every tenant then no longer
-- holds for this one.
local tenant, digest, category = input.tenant, input.digest, input.category
local choice = load_choice(tenant, digest, category)
for _, person in ipairs(choice and choice[BLOCK_PEOPLE] or {}) do lift_for_person(tenant, person, category) end

local own, shared = load_suppression(tenant, digest), load_shared(digest)

local block = own and own[S_BLOCKS][category]
if block and (input.reason == '' or block[BLOCK_REASON] == input.reason) then
  own[S_BLOCKS][category] = nil
  save_suppression(tenant, digest, own)
elseif tenant == EVERY_TENANT and category == '' then
  -- A person's STOP is not lifted along with an operator's block.
  shared[S_STOPS] = {}
  save_suppression(tenant, digest, shared)
end

local function exempt(lifted_by)
  if not holds(lifted_by, tenant) then lifted_by[#lifted_by + 1] = tenant end
end

if input.reason == '' and tenant ~= EVERY_TENANT then
  if shared[S_BLOCKS][category] then exempt(shared[S_BLOCKS][category][BLOCK_LIFTED_BY]) end
  for _, stop in ipairs(category == '' and shared[S_STOPS] or {}) do exempt(stop[STOP_LIFTED_BY]) end
  save_suppression(EVERY_TENANT, digest, shared)
end
return pack(true)
