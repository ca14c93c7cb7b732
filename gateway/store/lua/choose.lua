#!lua flags=allow-oom
-- uses suppressions choices
-- Unsubscribe by a link, or subscribe again.
local tenant, digest, category = input.tenant, input.digest, input.category
local person = input.person ~= '' and input.person or person_at(tenant, digest, category)

if input.is_subscribed then
  if person then lift_for_person(tenant, person, category) end
  lift_for_address(tenant, digest, category)
else
  suppress(tenant, digest, input.address, category, new_choice(now))
  if person then choose_for(tenant, person, category, digest, now) else attribute_choice(tenant, digest, category) end
end
return pack(true)
