-- A Redis that loads a torn AOF may apply the first part of a script's writes, even a restart later. So accept.lua
-- first notes what it is about to store, and removes the note last. One that is still there says what to clear up.
local UNFINISHED = P .. 'unfinished'

local function note_unfinished(notifications)
  local keys, destinations = {}, {}
  for _, each in ipairs(notifications) do
    keys[each[N_ID]] = each[N_KEY]
    for _, d in ipairs(each[N_DELIVERIES]) do destinations[d[D_DESTINATION]] = true end
  end
  call('HSET', UNFINISHED, notifications[1][N_ID], pack({ keys, destinations }))
end

-- All that a record needs is written before it, and what only counts it is written after.
local function finish(notifications)
  flush_file_uses()
  local counted, charged = counts, holdings
  counts, holdings = {}, {}
  flush()
  for _, each in ipairs(notifications) do write_record(each[N_ID], each[N_HEAD], each[N_DELIVERIES], each[N_FIELDS]) end
  counts, holdings = counted, charged
  flush()
  call('HDEL', UNFINISHED, notifications[1][N_ID])
end

local function clear_up(notification, key)
  local holder = key ~= '' and call('GET', P .. 'key:' .. key)
  local has_key = holder and string.match(holder, '^%S*') == notification
  local head = load_head(notification)
  if not head then
    if has_key then call('DEL', P .. 'key:' .. key) end
    return call('DEL', P .. 'n:' .. notification)
  end
  -- It is whole, but a Redis that did not have it yet may have deleted its blobs, and their counts with them.
  -- Counting twice only keeps a blob for too long.
  count_shared_blobs(head, 1)
  for _, blob in ipairs(head[H_FILES]) do add(references, blob, 1) end
  local records = load_range(notification, head)
  for _, r in ipairs(records) do
    if OPEN[r.d[D_STATUS]] then count_open(r, 1) end
  end
  if holder and not has_key then cancel_all(records, 'A repeat was stored in its place.') end
end

local function clear_up_unfinished()
  local notes = call('HVALS', UNFINISHED)
  if not notes[1] then return end
  for _, note in ipairs(notes) do
    local keys, destinations = unpack(unpack_(note))
    for notification, key in pairs(keys) do clear_up(notification, key) end
    -- Each line tells the one above only of a change, so one that was missed would never be told again.
    for destination in pairs(destinations) do
      wake_destination(destination, now)
      bring_forward(providers_key(channel_of(destination)), provider_of(destination), now)
    end
  end
  flush()
  call('DEL', UNFINISHED)
end
