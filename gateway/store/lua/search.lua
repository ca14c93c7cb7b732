#!lua flags=no-writes
-- uses totals roster rates view
-- A page of deliveries, newest first. Every index is ordered by its entries, which begin with a time: an id, or
-- what `late_entry` gives. `input.ids` and `input.late` say between which entries to read each kind.
local wanted, limit = input.filter, input.limit
-- Where the indexes alone cannot tell what matches, records are read, up to a bound.
local most = (wanted.person or wanted.changed_since) and math.max(limit, 1000) or limit

local function matches(code, provider, status)
  if (wanted.code or code) ~= code then return false end
  if (wanted.status or status) ~= status and not (wanted.status == 'open' and OPEN[status]) then return false end
  local channel, name = string.match(provider, '^([^/]*)/?(.*)')
  name = name == '' and DEFAULT_PROVIDER or name
  return (wanted.channel or channel) == channel and (wanted.provider or name) == name
end

local tenants = {}
for _, tenant in ipairs(wanted.tenants) do tenants[tenant] = true end

-- The record that an entry stands for, if it is wanted.
local function wanted_record(entry)
  local id = string.sub(entry, string.find(entry, '-', 1, true) - 24)
  local accepted = accepted_at(id)
  local r = accepted >= (wanted.since or 0) and accepted < (wanted['until'] or math.huge) and load(id)
  if not r or not is_shown(r) or not (tenants[EVERY_TENANT] or tenants[r.head[H_TENANT]]) then return end
  if input.late and entry ~= (late_entry(r) or id) then return end -- it has had its place, as a late change
  if math.max(r.d[D_CHANGED] or 0, accepted) < (wanted.changed_since or 0) then return end
  return matches(r.head[H_CODE], provider_of(r.d[D_DESTINATION]), r.d[D_STATUS]) and r
end

-- Lua compares strings by the server's locale; Redis orders entries by their bytes.
local function newer(a, b)
  local first, second = accepted_at(a), accepted_at(b)
  if first ~= second then return first > second end
  for position = 12, math.max(#a, #b) do
    first, second = string.byte(a, position) or 0, string.byte(b, position) or 0
    if first ~= second then return first > second end
  end
  return false
end

-- `fronts` holds the newest entry not yet taken of each index that matches, oldest first. No more of them can matter
-- than will be looked at.
local fronts = {}

local function offer_newest(key, after, before)
  local floor = #fronts > most and newer(fronts[1].entry, after) and fronts[1].entry or after
  local entry = call('ZRANGE', key, '(' .. before, '(' .. floor, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  if not entry then return end
  local low, high = 1, #fronts + 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if newer(entry, fronts[middle].entry) then low = middle + 1 else high = middle end
  end
  table.insert(fronts, low, { entry = entry, key = key, after = after })
  if #fronts > most + 1 then table.remove(fronts, 1) end
end

if wanted.person then
  offer_newest(P .. 'person:' .. wanted.person, unpack(input.ids))
else
  for _, tenant in ipairs(wanted.tenants) do
    for _, name in ipairs(call('SMEMBERS', P .. 'logs:' .. tenant)) do
      if matches(string.match(name, '^(.*)|([^|]*)|([^|]*)$')) then
        offer_newest(log_key(tenant, name), unpack(input.ids))
        if input.late then offer_newest(late_key(tenant, name), unpack(input.late)) end
      end
    end
  end
end

local views, cursor = {}, ''
for _ = 1, most do
  if #views == limit or not fronts[1] then break end
  local front = table.remove(fronts)
  local r = wanted_record(front.entry)
  if r then views[#views + 1] = view(r) end
  cursor = front.entry
  offer_newest(front.key, front.after, front.entry)
end
return pack({ views, fronts[1] and cursor or '' })
