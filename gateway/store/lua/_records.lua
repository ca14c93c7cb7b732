-- Reading and writing records; put in front of every script. scripts.py fills in the positions of the fields.
--
-- n:ID is a hash: h the head, 0, 1, ... its deliveries, and as JSON p the parameters,
-- x the secret parameters and e the envelope.
local call, pack, unpack_ = redis.call, cmsgpack.pack, cmsgpack.unpack
local P, input = KEYS[1], unpack_(ARGV[1]) -- the partition's prefix, and what the caller gave
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local NOW = string.format('%d', now)
local OPEN = OPEN_STATUSES

local bring_up, tell_old_workers -- in _upgrade.lua
local any_left_alone = false
local loaded = 0 -- heads and deliveries, as a measure of this script's work

-- Nothing, and true, for a record that is in a newer format or that a process of an older one is sending.
local function in_todays_format(notification, head)
  head = head[H_FORMAT] < FORMAT and bring_up(notification, head)
  any_left_alone = any_left_alone or not head
  return head or nil, not head
end

-- For a caller who must not be told that such a record was changed, or that there is none.
local function answer(reply)
  if any_left_alone then return redis.error_reply('TRYAGAIN a process of another release has this record') end
  return pack(reply)
end

local function load_head(notification)
  loaded = loaded + 1
  local found = call('HGET', P .. 'n:' .. notification, 'h')
  local head = found and unpack_(found)
  if head and head[H_FORMAT] ~= FORMAT then return in_todays_format(notification, head) end
  return head
end

-- A record is one delivery with its notification's head.
local function load(id)
  local notification, number = string.match(id, '^(%x+)-(%d+)$')
  if not notification then return end
  local key = P .. 'n:' .. notification
  local found = call('HMGET', key, 'h', number)
  loaded = loaded + 2
  if not (found[1] and found[2]) then return end
  local head = unpack_(found[1])
  if head[H_FORMAT] ~= FORMAT then
    head, found[2] = in_todays_format(notification, head), call('HGET', key, number)
    if not head then return nil, true end
  end
  return { id = id, notification = notification, key = key, number = number, head = head, d = unpack_(found[2]) }
end

-- These records share `head`, so that a change to it through one is saved by all.
local function load_range(notification, head, first, last)
  local key, records = P .. 'n:' .. notification, {}
  for number = first or 0, last or head[H_COUNT] - 1 do
    local found = call('HGET', key, number)
    if found then
      records[#records + 1] = {
        id = notification .. '-' .. number, notification = notification, key = key, number = tostring(number),
        head = head, d = unpack_(found),
      }
    end
  end
  loaded = loaded + #records
  return records
end

local function save(r) call('HSET', r.key, 'h', pack(r.head), r.number, pack(r.d)) end

local function is_erased(r) return cjson.decode(r.d[D_TARGET]).kind == 'erased' end

-- A destination is written as model/lanes.py says: CHANNEL[/PROVIDER][:PLACE].
local providers_found = {}

local function provider_of(destination)
  local provider = providers_found[destination]
  if not provider then
    provider = string.match(destination, '^[^:]*')
    providers_found[destination] = provider
  end
  return provider
end

local function channel_of(destination) return string.match(destination, '^[^/:]*') end

local function is_callers(destination) return string.find(destination, '^[^:]*:[^@]') end

local function is_named(destination) return string.find(destination, '^[^:]*:@') end

-- Four sorted sets lead to a delivery. Each is scored by when its member next has work.
local function providers_key(channel) return P .. 'providers:' .. channel end

local function destinations_key(provider) return P .. 'destinations:' .. provider end

local function turns_key(destination, priority) return P .. 'turns:' .. priority .. ':' .. destination end

local function lane_key(destination, priority, tenant) return P .. 'due:' .. priority .. ':' .. tenant .. ':' .. destination end

local function lane_of(r) return lane_key(r.d[D_DESTINATION], r.d[D_PRIORITY], r.head[H_TENANT]) end

local function first_score(key) return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or math.huge end

local function load_packed(...)
  local found = call(...)
  return found and unpack_(found)
end

-- Lua can pass a command only some thousands of arguments. Pairs stay together.
local function call_with(command, key, arguments)
  for first = 1, #arguments, 2000 do call(command, key, unpack(arguments, first, math.min(first + 1999, #arguments))) end
end

-- The replies of a command that gives one for each name, such as MGET. `key` is for a command that takes one first.
local function fetch_each(names, command, key)
  local replies = {}
  for first = 1, #names, 2000 do
    local last = math.min(first + 1999, #names)
    local found = key and call(command, key, unpack(names, first, last)) or call(command, unpack(names, first, last))
    for position, reply in ipairs(found) do replies[first + position - 1] = reply end
  end
  return replies
end

local function info_number(info, name) return tonumber(string.match(info, '\n' .. name .. ':(%d+)')) or 0 end

local function used_memory(info) return info_number(info, 'used_memory') - info_number(info, 'mem_not_counted_for_evict') end

-- The share of maxmemory in use once `extra` bytes are added; 0 without a limit.
local function memory_share(info, extra)
  local limit = info_number(info, 'maxmemory')
  if limit == 0 then return 0 end
  return (used_memory(info) + extra) / limit
end

-- A replica that stopped answering stays connected for a minute; do not wait for it that long.
local function live_replicas(info)
  local replicas = 0
  for lag in string.gmatch(info, 'state=online,offset=%d+,lag=(%d+)') do
    if tonumber(lag) <= 3 then replicas = replicas + 1 end
  end
  return replicas
end
