-- Writes that many records share: counts, references to blobs, and the log's indexes. They are made once, by `flush`.
local counts, hourly, references, index_changes, late_changes = {}, {}, {}, {}, {}

local function add(totals, name, amount) totals[name] = (totals[name] or 0) + amount end

local function accepted_at(id) return tonumber(string.sub(id, 1, 11), 16) end

-- Most deliveries change just after they are accepted, so their ids say nearly when. One that changed later is also
-- listed under this, which sorts among ids by the time of that change.
local function late_entry(r)
  local changed = r.d[D_CHANGED]
  if changed and changed > 0 and changed - accepted_at(r.id) > CHANGE_IS_LATE_AFTER_MS then
    return string.format('%011x', changed) .. r.id
  end
end

local function note_entry(indexes, name, tenant, entry, is_listed)
  local changes = indexes[name]
  if not changes then
    changes = {}
    indexes[name] = changes
  end
  local own = changes[tenant]
  if own then own[entry] = is_listed else changes[tenant] = { [entry] = is_listed } end
end

-- The log has an index for each tenant, code, provider and status, and the same again for all tenants together.
local function set_listed(r, is_listed)
  local name, late = r.head[H_CODE] .. '|' .. provider_of(r.d[D_DESTINATION]) .. '|' .. r.d[D_STATUS], late_entry(r)
  note_entry(index_changes, name, r.head[H_TENANT], r.id, is_listed)
  if late then note_entry(late_changes, name, r.head[H_TENANT], late, is_listed) end
end

local function log_key(tenant, name) return P .. 'log:' .. tenant .. '|' .. name end

local function late_key(tenant, name) return P .. 'changed:' .. tenant .. '|' .. name end

local function write_index(tenant, name, added, removed)
  local key = log_key(tenant, name)
  call_with('ZREM', key, removed)
  if added[1] then
    call_with('ZADD', key, added)
    call('SADD', P .. 'logs:' .. tenant, name)
  elseif call('EXISTS', key) == 0 then
    call('SREM', P .. 'logs:' .. tenant, name)
  end
end

local function write_late_index(tenant, name, added, removed)
  call_with('ZREM', late_key(tenant, name), removed)
  call_with('ZADD', late_key(tenant, name), added)
end

local function slice(items, first)
  if first == 1 then return items end
  local rest = {}
  for position = first, #items do rest[position - first + 1] = items[position] end
  return rest
end

local function flush_index(name, changes, write)
  local all_added, all_removed, a, r = {}, {}, 0, 0
  for tenant, ids in pairs(changes) do
    local first_added, first_removed = a + 1, r + 1
    for id, is_listed in pairs(ids) do
      if is_listed then
        all_added[a + 1], all_added[a + 2], a = '0', id, a + 2
      else
        all_removed[r + 1], r = id, r + 1
      end
    end
    write(tenant, name, slice(all_added, first_added), slice(all_removed, first_removed))
  end
  write(EVERY_TENANT, name, all_added, all_removed)
end

local function flush_totals()
  for name, amount in pairs(counts) do
    if amount ~= 0 then call('HINCRBY', P .. 'counts', name, amount) end
  end
  if next(hourly) then
    local key = P .. 'hour:' .. math.floor(now / 3600000)
    for status, amount in pairs(hourly) do call('HINCRBY', key, status, amount) end
    call('EXPIRE', key, '172800', 'NX')
  end
  for blob, amount in pairs(references) do
    if call('HINCRBY', P .. 'blob:' .. blob, 'references', amount) <= 0 then call('DEL', P .. 'blob:' .. blob) end
  end
  for name, changes in pairs(index_changes) do flush_index(name, changes, write_index) end
  for name, changes in pairs(late_changes) do flush_index(name, changes, write_late_index) end
  counts, hourly, references, index_changes, late_changes = {}, {}, {}, {}, {}
end
