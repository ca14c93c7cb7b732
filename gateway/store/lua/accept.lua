#!lua flags=allow-oom
-- uses lifecycle room keys unfinished
-- Store a group of notifications. Safe to run twice. It asks for the blobs that it lacks, which then come as upload:NAME.
-- An entry that is only a key is a repeat that was not rendered, and asks who holds that key.
local entries, blobs = input.entries, input.blobs

clear_up_unfinished()

local function is_only_a_key(entry) return type(entry) == 'string' end

local function key_holders()
  local keys, names, holders = {}, {}, {}
  for _, entry in ipairs(entries) do
    local key = is_only_a_key(entry) and entry or entry[N_KEY]
    if key ~= '' then keys[#keys + 1], names[#names + 1] = key, P .. 'key:' .. key end
  end
  for position, holder in ipairs(fetch_each(names, 'MGET')) do holders[keys[position]] = holder end
  return holders
end

local function holder_for(each) return each[N_ID] .. ' ' .. each[N_FINGERPRINT] end

local profiles, contents = {}, {}

-- An API keeps tenants' profiles, and learns here that one has changed.
local function has_current_profile(head)
  local tenant = head[H_TENANT]
  if not profiles[tenant] then profiles[tenant] = call('HMGET', P .. 'tenant:' .. tenant, 'version', 'profile') end
  return head[H_PROFILE] == (profiles[tenant][1] or '')
end

local function is_uploaded(blob) return call('EXISTS', P .. 'upload:' .. blob) == 1 end

local function keep_upload(blob)
  local upload, key = P .. 'upload:' .. blob, P .. 'blob:' .. blob
  call('PERSIST', upload)
  -- After a torn write, counts of references may be there without their content.
  if call('RENAMENX', upload, key) == 0 then
    call('HSET', key, 'content', call('HGET', upload, 'content'))
    call('DEL', upload)
  end
end

-- Takes room for it, and for those of its blobs that are `absent`, which then become `needed`.
local function admit(each, room, absent, needed)
  local head, brought = each[N_HEAD], {}
  weigh_new(head, each[N_DELIVERIES], each[N_FIELDS])
  local bytes = head[H_BYTES]
  for _, blob in ipairs(next(absent) and { head[H_TEMPLATE], unpack(head[H_FILES]) } or brought) do
    if absent[blob] and not brought[blob] then brought[blob], bytes = true, bytes + blobs[blob] end
  end
  local refusal = take_room(room, head[H_TENANT], each[N_DELIVERIES][1][D_PRIORITY], bytes)
  if refusal then return refusal end
  for blob in pairs(brought) do absent[blob], needed[#needed + 1] = nil, blob end
end

-- Writes nothing. A repeat needs no room, and must not be told that it was not stored.
local function judge(info)
  local verdict = { answers = {}, admitted = {}, needed = {}, repeats = 0, room = measure_room(info) }
  local holders, absent, seen = key_holders(), {}, {}
  for blob, size in pairs(blobs) do
    absent[blob] = call('HEXISTS', P .. 'blob:' .. blob, 'content') == 0 or nil
    if absent[blob] and is_uploaded(blob) then verdict.room.used = verdict.room.used - 2 * size end -- as before it came
  end

  local function answer_to(entry)
    local holder = holders[is_only_a_key(entry) and entry or entry[N_KEY]]
    if not holder and is_only_a_key(entry) then return KEY_IS_FREE end
    if holder or seen[entry[N_ID]] or call('HEXISTS', P .. 'n:' .. entry[N_ID], 'h') == 1 then
      verdict.repeats = verdict.repeats + 1
      return holder or ''
    end
    if not has_current_profile(entry[N_HEAD]) then return STALE_PROFILE end
    local refusal = admit(entry, verdict.room, absent, verdict.needed)
    if refusal then return refusal end
    seen[entry[N_ID]], verdict.admitted[#verdict.admitted + 1] = true, entry
    if entry[N_KEY] ~= '' then holders[entry[N_KEY]] = holder_for(entry) end
    return ''
  end

  for position, entry in ipairs(entries) do verdict.answers[position] = answer_to(entry) end
  return verdict
end

local function store(notifications)
  note_unfinished(notifications)
  for _, each in ipairs(notifications) do
    local head = each[N_HEAD]
    if each[N_KEY] ~= '' then take_key(each[N_KEY], holder_for(each), head[H_TENANT], input.key_seconds) end
    if head[H_PROFILE] ~= '' then contents[head[H_PROFILE]] = profiles[head[H_TENANT]][2] end
    enlist(each[N_ID], head, each[N_DELIVERIES])
    add(counts, 'accepted|' .. head[H_CODE], 1)
  end
  for blob, content in pairs(contents) do call('HSETNX', P .. 'blob:' .. blob, 'content', content) end
  charge_for_keys(input.key_seconds)
  finish(notifications)
end

local info = call('INFO', 'memory', 'replication')
local verdict = judge(info)
-- The sweep evicts as a rule; this is for when it has not kept up.
if verdict.room.wanted > 0 and evict(verdict.room.wanted) then
  if is_spent() then return pack(new.Stored({ again = true })) end
  verdict = judge(call('INFO', 'memory'))
end

local missing = {}
for _, blob in ipairs(verdict.needed) do
  if not is_uploaded(blob) then missing[#missing + 1] = blob end
end
if missing[1] then return pack(new.Stored({ again = true, missing_blobs = missing })) end
for _, blob in ipairs(verdict.needed) do keep_upload(blob) end

add(counts, 'repeated', verdict.repeats) -- also a write, so that WAIT covers the first copy
if verdict.admitted[1] then store(verdict.admitted) else flush() end
local replicas = #verdict.admitted + verdict.repeats > 0 and live_replicas(info) or -1
return pack(new.Stored({ holders = verdict.answers, replicas = replicas }))
