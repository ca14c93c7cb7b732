-- Writes that many records share: counts, references to blobs, and the log's indexes. They are made once, by `flush`.
local counts, hourly, references, index_changes = {}, {}, {}, {}

local function add(totals, name, amount) totals[name] = (totals[name] or 0) + amount end

-- The log has an index for each tenant, code, provider and status, and the same again for all tenants together.
local function set_listed(r, is_listed)
  local name = r.head[H_CODE] .. '|' .. provider_of(r.d[D_DESTINATION]) .. '|' .. r.d[D_STATUS]
  local changes = index_changes[name]
  if not changes then
    changes = {}
    index_changes[name] = changes
  end
  local own = changes[r.head[H_TENANT]]
  if own then own[r.id] = is_listed else changes[r.head[H_TENANT]] = { [r.id] = is_listed } end
end

local function write_index(tenant, name, added, removed)
  local key = P .. 'log:' .. tenant .. '|' .. name
  call_with('ZREM', key, removed)
  if added[1] then
    call_with('ZADD', key, added)
    call('SADD', P .. 'logs:' .. tenant, name)
  elseif call('EXISTS', key) == 0 then
    call('SREM', P .. 'logs:' .. tenant, name)
  end
end

local function slice(items, first)
  if first == 1 then return items end
  local rest = {}
  for position = first, #items do rest[position - first + 1] = items[position] end
  return rest
end

local function flush_index(name, changes)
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
    write_index(tenant, name, slice(all_added, first_added), slice(all_removed, first_removed))
  end
  write_index(EVERY_TENANT, name, all_added, all_removed)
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
  for name, changes in pairs(index_changes) do flush_index(name, changes) end
  counts, hourly, references, index_changes = {}, {}, {}, {}
end
