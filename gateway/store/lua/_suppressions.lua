-- suppressions:TENANT maps an address's or id's digest to its blocks, by category; '' is everything. Those under the
-- tenant * hold for every tenant, also one that is made later, unless that tenant has lifted them for itself.

local function holds(items, wanted)
  for _, item in ipairs(items) do
    if item == wanted then return true end
  end
end

local function load_suppression(tenant, digest) return load_packed('HGET', P .. 'suppressions:' .. tenant, digest) end

local function load_shared(digest)
  return load_suppression(EVERY_TENANT, digest) or new.Suppressed({ address = '', blocks = {} })
end

local function find_stop(shared, provider)
  for position, stop in ipairs(shared[S_STOPS]) do
    if stop[STOP_PROVIDER] == provider then return position end
  end
end

local function save_suppression(tenant, digest, entry)
  local key = P .. 'suppressions:' .. tenant
  if next(entry[S_BLOCKS]) or (tenant == EVERY_TENANT and entry[S_STOPS][1]) then
    call('HSET', key, digest, pack(entry))
    call('ZADD', P .. 'suppressing', '0', tenant)
  else
    call('HDEL', key, digest)
    if call('EXISTS', key) == 0 then call('ZREM', P .. 'suppressing', tenant) end
  end
  local count = call('HLEN', key)
  if count > 0 then call('ZADD', P .. SUPPRESSION_COUNTS, count, tenant) else call('ZREM', P .. SUPPRESSION_COUNTS, tenant) end
end

local function suppress(tenant, digest, address, category, block)
  local entry = load_suppression(tenant, digest) or new.Suppressed({ address = '', blocks = {} })
  if address ~= '' then entry[S_ADDRESS] = address end
  local earlier = entry[S_BLOCKS][category]
  -- What the person can lift must not hide a reason that they cannot.
  local gives_way = earlier and earlier[BLOCK_REASON] == 'stop'
  if not earlier or gives_way then entry[S_BLOCKS][category] = block else earlier[BLOCK_LIFTED_BY] = {} end
  -- It now stands for more than one refusal, which _refusals.lua may take back.
  if earlier and block[BLOCK_REASON] ~= earlier[BLOCK_REASON] then earlier[BLOCK_AT] = math.max(block[BLOCK_AT], earlier[BLOCK_AT] + 1) end
  save_suppression(tenant, digest, entry)
end

local function suppress_recipient(r, reason, detail)
  local digest = r.d[D_PEOPLE][1]
  local block = new.Block({ reason = reason, detail = detail, at = now, provider = provider_of(r.d[D_DESTINATION]) })
  if digest then suppress(r.head[H_TENANT], digest, cjson.decode(r.d[D_TARGET]).address, '', block) end
end

-- The tenants that have written to an address. Only they get to read it in what holds for every tenant.
local function writers_to(digest)
  local tenants = {}
  for _, id in ipairs(call('ZRANGE', P .. 'person:' .. digest, 0, 1999, 'REV')) do
    local head = load_packed('HGET', P .. 'n:' .. string.match(id, '^[^-]*'), 'h')
    if head and not holds(tenants, head[H_TENANT]) then tenants[#tenants + 1] = head[H_TENANT] end
  end
  return tenants
end

local function is_stopped(shared, tenant, provider)
  for _, stop in ipairs(shared[S_STOPS]) do
    local reaches = not stop[STOP_TENANTS][1] or stop[STOP_PROVIDER] == provider or holds(stop[STOP_TENANTS], tenant)
    if reaches and not holds(stop[STOP_LIFTED_BY], tenant) and not holds(stop[STOP_STARTED_ON], provider) then return true end
  end
end

-- The digest of the one id that the directory lists with this address; and whether it lists several.
local function sole_owner(tenant, address)
  local owners = call('SRANDMEMBER', P .. 'owners:' .. tenant .. ':' .. address, 2)
  return not owners[2] and owners[1], owners[2] ~= nil
end

local has_directory = {}

-- A message that names no id is for the owner of its address, who may have unsubscribed at another.
local function why_owner_blocked(r, address, category)
  local tenant = r.head[H_TENANT]
  has_directory[tenant] = has_directory[tenant] or call('EXISTS', P .. 'directory:' .. tenant)
  local target = has_directory[tenant] == 1 and cjson.decode(r.d[D_TARGET])
  if not target or (target.kind ~= 'copy' and target.person and target.person.id) then return end
  local owner = sole_owner(tenant, address)
  local theirs = owner and load_suppression(tenant, owner)
  return theirs and theirs[S_BLOCKS][category] and theirs[S_BLOCKS][category][BLOCK_REASON]
end

local any_hold_for_all

-- The reason for which this delivery may not go to the address, in this category or, with '', at all.
local function why_blocked(r, digest, category)
  local tenant = r.head[H_TENANT]
  local own = load_suppression(tenant, digest)
  if own and own[S_BLOCKS][category] then return own[S_BLOCKS][category][BLOCK_REASON] end
  any_hold_for_all = any_hold_for_all or call('EXISTS', P .. 'suppressions:' .. EVERY_TENANT)
  local shared = any_hold_for_all == 1 and load_suppression(EVERY_TENANT, digest)
  local block = shared and shared[S_BLOCKS][category]
  if block and not holds(block[BLOCK_LIFTED_BY], tenant) then return block[BLOCK_REASON] end
  if category ~= '' then return why_owner_blocked(r, digest, category) end
  return shared and is_stopped(shared, tenant, provider_of(r.d[D_DESTINATION])) and 'stop'
end

local function load_person(tenant, digest) return load_packed('HGET', P .. 'directory:' .. tenant, digest) end
