#!lua flags=allow-oom
-- uses lifecycle room suppressions choices
-- Upsert or delete recipients. A deleted one keeps its version, so that a late upsert cannot bring it back.
-- Returns why there was no room, or '' and a result for each.
local tenant, results = input.tenant, {}

-- An import stops where intake does, or it would leave workers no room to drain the backlog. Entries can still be deleted.
local function lack_of_room_for_changes()
  local refusal
  for _, change in ipairs(input.changes) do
    if change[2][PERSON_RECIPIENT] ~= '' then return lack_of_room(tenant, #ARGV[1]) end
    refusal = refusal or not load_person(tenant, change[1]) and lack_of_room_to_block(tenant, change[1])
  end
  return refusal
end

local refusal = lack_of_room_for_changes()
if refusal then return pack({ refusal, results }) end

local function link(command, digest, person)
  for _, address in ipairs(person[PERSON_ADDRESSES]) do call(command, P .. 'owners:' .. tenant .. ':' .. address, digest) end
end

for position, change in ipairs(input.changes) do
  local digest, given = change[1], change[2]
  local old = load_person(tenant, digest) or new.Person({ version = 0 })
  local deleting, stored = given[PERSON_RECIPIENT] == '', old[PERSON_VERSION]
  if deleting and given[PERSON_VERSION] == 0 then given[PERSON_VERSION] = stored end
  local version = given[PERSON_VERSION]
  local applied = version > stored or (version == stored and (deleting or version == 0))
  if applied then
    if deleting then given[PERSON_OPT_OUTS] = old[PERSON_OPT_OUTS] end -- they hold for what is on its way
    for _, address in ipairs(old[PERSON_ADDRESSES]) do attribute_choices(tenant, address) end
    given[PERSON_CHARGED] = ENTRY_BYTES * (1 + #given[PERSON_ADDRESSES]) + #pack(given)
    add(holdings, tenant, given[PERSON_CHARGED] - (old[PERSON_CHARGED] or 0))
    link('SREM', digest, old)
    link('SADD', digest, given)
    call('HSET', P .. 'directory:' .. tenant, digest, pack(given))
  end
  results[position] = { applied, applied and version or stored }
end
flush()
return pack({ '', results })
