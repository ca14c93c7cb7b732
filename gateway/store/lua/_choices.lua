-- A choice is a block that an unsubscribe link made. It is stored under the address and under the id of the person, so
-- that the gate finds it by either. The two name each other, so that they are shown and lifted as one.

local function without(items, unwanted)
  local rest = {}
  for _, item in ipairs(items) do
    if item ~= unwanted then rest[#rest + 1] = item end
  end
  return rest
end

local function include(items, wanted)
  if not holds(items, wanted) then items[#items + 1] = wanted end
end

local function new_choice(at) return new.Block({ reason = UNSUBSCRIBED, detail = '', at = at }) end

local function load_choice(tenant, digest, category)
  local entry = load_suppression(tenant, digest)
  local block = entry and entry[S_BLOCKS][category]
  if not block or block[BLOCK_REASON] ~= UNSUBSCRIBED then return end
  return block[BLOCK_PEOPLE] and block or new_choice(block[BLOCK_AT]) -- it may lack the last fields
end

-- With no `choice`, the one that is stored goes.
local function save_choice(tenant, digest, category, choice)
  local entry = load_suppression(tenant, digest) or new.Suppressed({ address = '', blocks = {} })
  entry[S_BLOCKS][category] = choice
  save_suppression(tenant, digest, entry)
end

-- Record a person's choice. `address` has it already, unless the sender's own block stands there.
local function choose_for(tenant, person, category, address, at)
  local theirs, there = load_choice(tenant, person, category) or new_choice(at), load_choice(tenant, address, category)
  if there and address ~= person then
    include(there[BLOCK_PEOPLE], person)
    include(theirs[BLOCK_ADDRESSES], address)
    save_choice(tenant, address, category, there)
  end
  theirs[BLOCK_PEOPLE] = { person }
  save_choice(tenant, person, category, theirs)
end

-- A choice that names nobody becomes that of the address's owner. Of several owners none gets it, not even the last
-- to stay.
local function attribute_choice(tenant, address, category)
  local choice = load_choice(tenant, address, category)
  if not choice or choice[BLOCK_PEOPLE][1] or choice[BLOCK_IS_SHARED] then return end
  local owner, is_shared = sole_owner(tenant, address)
  if owner then
    choose_for(tenant, owner, category, address, choice[BLOCK_AT])
  elseif is_shared then
    choice[BLOCK_IS_SHARED] = true
    save_choice(tenant, address, category, choice)
  end
end

local function attribute_choices(tenant, address)
  local entry = load_suppression(tenant, address)
  for category in pairs(entry and entry[S_BLOCKS] or {}) do attribute_choice(tenant, address, category) end
end

-- Whom a link that names no person speaks for, if that can be told.
local function person_at(tenant, address, category)
  local owner, is_shared = sole_owner(tenant, address)
  if owner or is_shared then return owner end
  local choice = load_choice(tenant, address, category)
  return choice and #choice[BLOCK_PEOPLE] == 1 and choice[BLOCK_PEOPLE][1]
end

-- An address stays unsubscribed if somebody else chose so there too.
local function lift_for_person(tenant, person, category)
  local theirs = load_choice(tenant, person, category)
  if not theirs then return end
  for _, address in ipairs(theirs[BLOCK_ADDRESSES]) do
    local there = load_choice(tenant, address, category)
    if there then
      there[BLOCK_PEOPLE] = without(there[BLOCK_PEOPLE], person)
      save_choice(tenant, address, category, (there[BLOCK_PEOPLE][1] or there[BLOCK_IS_SHARED]) and there or nil)
    end
  end
  save_choice(tenant, person, category, nil)
end

-- Those who chose there keep their own.
local function lift_for_address(tenant, address, category)
  local there = load_choice(tenant, address, category)
  if not there then return end
  for _, person in ipairs(there[BLOCK_PEOPLE]) do
    local theirs = load_choice(tenant, person, category)
    if theirs then
      theirs[BLOCK_ADDRESSES] = without(theirs[BLOCK_ADDRESSES], address)
      save_choice(tenant, person, category, theirs)
    end
  end
  save_choice(tenant, address, category, nil)
end

-- These digests of one person, and those of every address at which that person unsubscribed.
local function with_chosen_addresses(tenant, digests)
  local found = {}
  for _, digest in ipairs(digests) do
    found[#found + 1] = digest
    local entry = load_suppression(tenant, digest)
    for category, block in pairs(entry and entry[S_BLOCKS] or {}) do
      local people = block[BLOCK_PEOPLE] or {}
      local theirs = #people == 1 and load_choice(tenant, people[1], category)
      for _, address in ipairs(theirs and theirs[BLOCK_ADDRESSES] or {}) do found[#found + 1] = address end
    end
  end
  return found
end
