-- suppressions:TENANT maps an address's digest to its blocks, by category; '' is everything. Those under the
-- tenant * hold for every tenant, also one that is made later, unless that tenant has lifted them for itself.

local function holds(items, wanted)
  for _, item in ipairs(items) do
    if item == wanted then return true end
  end
end

local function load_suppression(tenant, digest) return load_packed('HGET', P .. 'suppressions:' .. tenant, digest) end

local function save_suppression(tenant, digest, entry)
  local key = P .. 'suppressions:' .. tenant
  if next(entry[S_BLOCKS]) then
    call('HSET', key, digest, pack(entry))
    call('ZADD', P .. 'suppressing', '0', tenant)
  else
    call('HDEL', key, digest)
    if call('EXISTS', key) == 0 then call('ZREM', P .. 'suppressing', tenant) end
  end
end

local function suppress(tenant, digest, address, category, reason, detail, known_to)
  local entry = load_suppression(tenant, digest) or new.Suppressed({ address = '', blocks = {} })
  if address ~= '' then entry[S_ADDRESS] = address end
  if known_to then entry[S_KNOWN_TO] = known_to end
  local earlier = entry[S_BLOCKS][category]
  -- A STOP is lifted by START, so it must not hide a reason that START would not lift.
  if not earlier or earlier[BLOCK_REASON] == 'stop' then
    entry[S_BLOCKS][category] = new.Block({ reason = reason, detail = detail, at = now })
  else
    earlier[BLOCK_LIFTED_BY] = {}
  end
  save_suppression(tenant, digest, entry)
end

local function suppress_recipient(r, reason, detail)
  local digest = r.d[D_PEOPLE][1]
  if digest then suppress(r.head[H_TENANT], digest, cjson.decode(r.d[D_TARGET]).address, '', reason, detail) end
end

local any_hold_for_all

local function block_on(tenant, digest, category)
  local own = load_suppression(tenant, digest)
  if own and own[S_BLOCKS][category] then return own[S_BLOCKS][category] end
  any_hold_for_all = any_hold_for_all or call('EXISTS', P .. 'suppressions:' .. EVERY_TENANT)
  local shared = any_hold_for_all == 1 and load_suppression(EVERY_TENANT, digest)
  local block = shared and shared[S_BLOCKS][category]
  return block and not holds(block[BLOCK_LIFTED_BY], tenant) and block
end

local function load_person(tenant, digest) return load_packed('HGET', P .. 'directory:' .. tenant, digest) end
