#!lua flags=no-writes
-- uses view
-- A page of deliveries, newest first. Ids sort by time, so every index is ordered by id.
local wanted, limit, before, after = input.filter, input.limit, '(' .. input.before, '(' .. input.after

local function matches(code, provider, status)
  if (wanted.code or code) ~= code or (wanted.status or status) ~= status then return false end
  local channel, name = string.match(provider, '^([^/]*)/?(.*)')
  name = name == '' and DEFAULT_PROVIDER or name
  return (wanted.channel or channel) == channel and (wanted.provider or name) == name
end

local views, cursor = {}, ''

if wanted.person then
  -- One person's deliveries are few, so the other filters are applied to the records, up to a bound.
  local MOST_LOOKED_AT = 4000
  local ids = call('ZRANGE', P .. 'person:' .. wanted.person, before, after, 'BYLEX', 'REV', 'LIMIT', 0, MOST_LOOKED_AT)
  local tenants = {}
  for _, tenant in ipairs(wanted.tenants) do tenants[tenant] = true end
  for position, id in ipairs(ids) do
    local r = load(id)
    local is_visible = r and (tenants[EVERY_TENANT] or tenants[r.head[H_TENANT]])
    if is_visible and matches(r.head[H_CODE], provider_of(r.d[D_DESTINATION]), r.d[D_STATUS]) then views[#views + 1] = view(r) end
    if #views == limit or position == MOST_LOOKED_AT then
      if position < #ids or position == MOST_LOOKED_AT then cursor = id end
      break
    end
  end
  return pack({ views, cursor })
end

-- Lua compares strings by the server's locale; Redis orders ids by their bytes.
local function newer(a, b)
  local first, second = tonumber(string.sub(a, 1, 11), 16), tonumber(string.sub(b, 1, 11), 16)
  if first ~= second then return first > second end
  for position = 12, math.max(#a, #b) do
    first, second = string.byte(a, position) or 0, string.byte(b, position) or 0
    if first ~= second then return first > second end
  end
  return false
end

-- `fronts` holds the newest row not yet taken of each index that matches, oldest first. No more than a page of
-- them can matter.
local fronts, page = {}, {}

local function offer_newest(key, older_than)
  local floor = #fronts > limit and '(' .. fronts[1].id or after
  local id = call('ZRANGE', key, older_than, floor, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  if not id then return end
  local low, high = 1, #fronts + 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if newer(id, fronts[middle].id) then low = middle + 1 else high = middle end
  end
  table.insert(fronts, low, { id = id, key = key })
  if #fronts > limit + 1 then table.remove(fronts, 1) end
end

for _, tenant in ipairs(wanted.tenants) do
  for _, name in ipairs(call('SMEMBERS', P .. 'logs:' .. tenant)) do
    if matches(string.match(name, '^(.*)|([^|]*)|([^|]*)$')) then offer_newest(P .. 'log:' .. tenant .. '|' .. name, before) end
  end
end
while fronts[1] and #page <= limit do
  local front = table.remove(fronts)
  page[#page + 1] = front.id
  offer_newest(front.key, '(' .. front.id)
end
for position = 1, math.min(#page, limit) do
  local r = load(page[position])
  if r then views[#views + 1] = view(r) end
end
return pack({ views, page[limit + 1] and page[limit] or '' })
