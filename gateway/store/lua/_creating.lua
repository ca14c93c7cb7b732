-- uses statuses
-- Storing a new notification.

local function count_shared_blobs(head, step)
  if head[H_TEMPLATE] ~= '' then add(references, head[H_TEMPLATE], step) end
  if head[H_PROFILE] ~= '' then add(references, head[H_PROFILE], step) end
end

local function count_files(head, step)
  for _, blob in ipairs(head[H_FILES]) do add(references, blob, step) end
  use_files(head, step)
end

-- A new notification is weighed, enlisted and written. `fields` is the rest of its hash, as names and values.
local function weigh_new(head, deliveries, fields)
  local bytes = 0
  for position = 2, #fields, 2 do bytes = bytes + #fields[position] end
  head[H_BYTES] = weigh(deliveries, bytes)
end

local function enlist(notification, head, deliveries)
  for position, d in ipairs(deliveries) do
    local r = { id = notification .. (position == 1 and '-0' or '-' .. position - 1), head = head, d = d }
    d[D_DUE] = math.max(d[D_DUE], now)
    tally(r, 1)
    if d[D_STATUS] ~= 'standby' then
      set_listed(r, true)
      list_under_people(r)
      put_in_lane(r, d[D_DUE])
    elseif deliveries[position - 1][D_STATUS] ~= 'standby' then
      time_fallback(r, d[D_DUE])
    end
  end
  watch_deadline(notification, head)
  count_shared_blobs(head, 1)
  count_files(head, 1)
  recharge(head)
end

-- The head goes last: without one, there is no record.
local function write_record(notification, head, deliveries, fields)
  for position, d in ipairs(deliveries) do
    fields[#fields + 1], fields[#fields + 2] = position == 1 and '0' or tostring(position - 1), pack(d)
  end
  fields[#fields + 1], fields[#fields + 2] = 'h', pack(head)
  call_with('HSET', P .. 'n:' .. notification, fields)
end

-- It counts the references to its blobs too.
local function create(notification, head, deliveries, fields)
  weigh_new(head, deliveries, fields)
  enlist(notification, head, deliveries)
  write_record(notification, head, deliveries, fields)
end
