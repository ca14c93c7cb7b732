#!lua flags=allow-oom
-- uses suppressions
-- Suppress the address of a complaint or a bounce whose record is gone, or no longer has the address.
local MOST_LOOKED_AT = 500
local digest, provider = input.digest, input.provider

-- The receipt's words stay out: they may quote an address that was erased, or a secret.
local function block_for(tenant, address)
  suppress(tenant, digest, address or '', '', new.Block({ reason = input.reason, detail = '', at = now, provider = provider }))
end

local function is_theirs(r) return provider_of(r.d[D_DESTINATION]) == provider end

local function newest_deliveries() return call('ZRANGE', P .. 'person:' .. digest, 0, MOST_LOOKED_AT - 1, 'REV') end

-- It may be another provider's, where two share a topic. A bounce may have outrun our record of the send.
local function find_by_address()
  local in_flight
  for _, id in ipairs(newest_deliveries()) do
    local r = load(id)
    for _, attempt in ipairs(r and r.d[D_ATTEMPTS] or {}) do
      if attempt[A_PROVIDER_ID] == input.provider_id then return r end
    end
    if r and r.d[D_LEASE] ~= '' and is_theirs(r) then in_flight = r end
  end
  return input.reason == 'bounce' and in_flight
end

-- It names no message, so it may be about another application's mail to someone whom we do not know.
if input.delivery == '' and not input.provider_id then
  local done = {}
  for _, id in ipairs(newest_deliveries()) do
    local r = load(id)
    if r and is_theirs(r) and not is_erased(r) and not done[r.head[H_TENANT]] then
      done[r.head[H_TENANT]] = true
      block_for(r.head[H_TENANT], input.address)
    end
  end
  return pack(true)
end

local id = input.delivery ~= '' and input.delivery or call('GET', P .. 'reference:' .. input.reference)
local named = id and load(id)
if named and not is_erased(named) then return pack(true) end -- receipt.lua has seen to it

local r = named or (input.delivery == '' and find_by_address())
if r then
  if is_theirs(r) then block_for(r.head[H_TENANT], not named and input.address) end
  return pack(true)
end

local writers = writers_to(digest)
for _, tenant in ipairs(input.tenants) do block_for(tenant, holds(writers, tenant) and input.address) end
if not input.tenants[1] then
  block_for(EVERY_TENANT, writers[1] and input.address)
  local shared = load_shared(digest)
  shared[S_KNOWN_TO] = writers
  save_suppression(EVERY_TENANT, digest, shared)
  tell_old_workers(block_for)
end
return pack(true)
