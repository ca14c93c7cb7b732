#!lua flags=allow-oom
-- uses totals lanes held lifecycle eviction
-- Store a group of notifications. Safe to run twice. Blobs that Redis asked for follow in ARGV.
local notifications, blobs, key_seconds = input.notifications, input.blobs, input.key_seconds

local info = call('INFO', 'memory', 'replication')
local size = 0
for _, argument in ipairs(ARGV) do size = size + #argument end

if not make_room(info, size) then
  -- A repeat of what is stored needs no room, and must not be told that it was not stored.
  local holders, replicas = {}, -1
  for position, each in ipairs(notifications) do
    holders[position] = each[N_KEY] ~= '' and call('GET', P .. 'key:' .. each[N_KEY]) or ''
    if holders[position] ~= '' then
      add(counts, 'repeated', 1)
      replicas = live_replicas(info)
    end
  end
  flush()
  return pack(new.Stored({ full = true, holders = holders, replicas = replicas }))
end

local missing, supplied = {}, {}
for blob, position in pairs(blobs) do
  if call('EXISTS', P .. 'blob:' .. blob) == 0 then
    if position > 0 then supplied[blob] = ARGV[position] else missing[#missing + 1] = blob end
  end
end
if missing[1] then return pack(new.Stored({ missing_blobs = missing })) end

local function refer(blob)
  if supplied[blob] then
    call('HSETNX', P .. 'blob:' .. blob, 'content', supplied[blob])
    supplied[blob] = nil
  end
  add(references, blob, 1)
end

local profiles = {}

-- An API keeps tenants' profiles, and learns here that one has changed.
local function has_current_profile(head)
  local tenant = head[H_TENANT]
  if not profiles[tenant] then
    profiles[tenant] = call('HMGET', P .. 'tenant:' .. tenant, 'version', 'profile')
    if profiles[tenant][1] then supplied[profiles[tenant][1]] = profiles[tenant][2] end
  end
  return head[H_PROFILE] == (profiles[tenant][1] or '')
end

-- Returns '', or why it was not stored.
local function store(each)
  local id, key, head = each[N_ID], each[N_KEY], each[N_HEAD]
  local is_stored = call('EXISTS', P .. 'n:' .. id) == 1
  if not is_stored and not has_current_profile(head) then return STALE_PROFILE end
  local holder = key ~= '' and call('SET', P .. 'key:' .. key, id .. ' ' .. each[N_FINGERPRINT], 'NX', 'GET', 'EX', key_seconds)
  if holder or is_stored then
    add(counts, 'repeated', 1) -- also a write, so that WAIT covers the first copy
    return holder or ''
  end
  create(id, head, each[N_DELIVERIES], each[N_FIELDS])
  refer(head[H_TEMPLATE])
  if head[H_PROFILE] ~= '' then refer(head[H_PROFILE]) end
  for _, blob in ipairs(head[H_FILES]) do refer(blob) end
  add(counts, 'accepted|' .. head[H_CODE], 1)
  return ''
end

local earlier = {}
for position, each in ipairs(notifications) do earlier[position] = store(each) end
flush()
return pack(new.Stored({ holders = earlier, replicas = live_replicas(info) }))
