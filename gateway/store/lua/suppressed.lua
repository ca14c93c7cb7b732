#!lua flags=no-writes
-- uses suppressions choices
-- What some tenants have stored about one address or id, and their owner's choices, wherever those were made.
local digest, found = input.digest, {}

local function add_choice(tenant, under, category, choice)
  local entry = load_suppression(tenant, under)
  entry[S_BLOCKS] = { [category] = choice }
  found[#found + 1] = { tenant, under, entry }
end

local function add_choices_of(tenant, person)
  local entry = load_suppression(tenant, person)
  for category in pairs(entry and entry[S_BLOCKS] or {}) do
    local theirs = load_choice(tenant, person, category)
    if theirs and person ~= digest then add_choice(tenant, person, category, theirs) end
    for _, address in ipairs(theirs and theirs[BLOCK_ADDRESSES] or {}) do
      local there = address ~= digest and load_choice(tenant, address, category)
      if there then add_choice(tenant, address, category, there) end
    end
  end
end

for _, tenant in ipairs(input.tenants) do
  local entry = load_suppression(tenant, digest)
  if entry then found[#found + 1] = { tenant, digest, entry } end
  add_choices_of(tenant, sole_owner(tenant, digest) or digest)
end
return pack(found)
