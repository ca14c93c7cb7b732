#!lua flags=allow-oom
-- uses lifecycle room suppressions choices
-- Add a block on an address, for one tenant or for every tenant. Returns why there was no room, or ''.
local refusal = not load_suppression(input.tenant, input.digest) and lack_of_room_to_block(input.tenant, input.digest)
if refusal then return pack(refusal) end

local function block_for(tenant, address)
  local block = new.Block({ reason = input.reason, detail = '', at = now })
  -- It takes the place of a choice, which a link could lift. The person's own outlasts it.
  attribute_choice(tenant, input.digest, input.category)
  lift_for_address(tenant, input.digest, input.category)
  suppress(tenant, input.digest, address or '', input.category, block)
end

block_for(input.tenant, input.address)
if input.tenant == EVERY_TENANT then
  local shared = load_shared(input.digest)
  shared[S_KNOWN_TO] = writers_to(input.digest)
  save_suppression(EVERY_TENANT, input.digest, shared)
  tell_old_workers(block_for)
end
flush()
return pack('')
