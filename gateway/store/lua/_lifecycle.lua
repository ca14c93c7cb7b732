-- uses statuses held creating
-- Moving, reopening and closing a delivery, and what follows from that: fallbacks, reports, and the end of its secrets.

-- Give an open delivery to another destination.
local function move(r, destination, due)
  if r.d[D_LEASE] ~= '' then note_lapse(r) end
  call('ZREM', lane_of(r), r.id)
  if waits_only_for_destination(r) then due = math.min(due, now) end
  unhold(r)
  set_listed(r, false)
  tally(r, -1)
  r.d[D_DESTINATION], r.d[D_FAULTED], r.d[D_SUSPECTED_IN] = destination, 0, {}
  tally(r, 1)
  set_listed(r, true)
  recharge(r.head)
  put_in_lane(r, due)
  save(r)
end

local function reopen(r)
  set_status(r, 'queued')
  r.head[H_SETTLED], r.d[D_FAILURES], r.d[D_FAULTED], r.d[D_SUSPECTED_IN] = 0, 0, 0, {}
  put_in_lane(r, now)
  watch_deadline(r.notification, r.head)
  save(r)
end

local function release_files(head)
  count_files(head, -1)
  head[H_FILES] = {}
end

local function erase_secrets(key, head)
  call('HDEL', key, 'x')
  if head[H_SECRETS] == SECRETS_ALL then call('HDEL', key, 'p', 'e') end
  head[H_SECRETS] = SECRETS_ERASED
end

local function keeps_secrets(head) return head[H_SECRETS] == SECRETS_KEPT or head[H_SECRETS] == SECRETS_ALL end

-- The lists of settled notifications are in time order. An entry whose stamp is no longer the head's is stale.
local function stamp(notification, head) return notification .. ':' .. head[H_SETTLED] end

local function wind_up(r)
  local head = r.head
  recharge(head)
  if head[H_OPEN] > 0 then return end
  local more_may_be_sent = head[H_FAILED] + head[H_STANDBY] > 0
  if head[H_SETTLED] == 0 then
    head[H_SETTLED] = now
    local entry = r.notification .. ':' .. NOW
    call('RPUSH', head[H_FAILED] > 0 and P .. 'aging:failed' or P .. 'aging:done', entry)
    if more_may_be_sent and keeps_secrets(head) then call('RPUSH', P .. 'aging:secret', entry) end
    if head[H_EXPIRES] > 0 then call('ZREM', P .. 'deadlines', r.notification) end
  end
  if not more_may_be_sent then
    if head[H_FILES][1] then release_files(head) end
    if keeps_secrets(head) then erase_secrets(r.key, head) end
  end
end

local function drop_standby(r)
  tally(r, -1)
  untime_fallback(r)
  call('HDEL', r.key, r.number)
end

local WENT_OUT = { sent = true, delivered = true, captured = true }

-- Start the recipient's next fallback when all else has missed them, or, if it `is_late`, unless something has gone
-- out. Drop the rest once something surely has not missed.
local function fall_back(r, is_late)
  local waiting, pending, finished = {}, false, has_expired(r.head, now) or r.head[H_SECRETS] == SECRETS_ERASED
  for _, sibling in ipairs(load_range(r.notification, r.head, unpack(r.d[D_SIBLINGS]))) do
    local d = sibling.number == r.number and r.d or sibling.d
    local status = d[D_STATUS]
    if status == 'standby' then
      waiting[#waiting + 1] = sibling
    elseif OPEN[status] then
      pending = pending or not is_late
    elseif status == 'sent' and d[D_AWAITS_RECEIPT] then
      pending = true
    elseif WENT_OUT[status] then
      finished = true
    end
  end
  for _, sibling in ipairs((finished or not pending) and waiting or {}) do
    if finished then
      drop_standby(sibling)
    elseif sibling.d[D_CHANNEL] == waiting[1].d[D_CHANNEL] then -- each of their addresses on it
      sibling.d[D_DUE], sibling.d[D_IS_FALLBACK] = now, true
      untime_fallback(sibling)
      reopen(sibling)
    else
      return time_fallback(sibling, now)
    end
  end
end

-- Tell the calling application. The report has no endpoint to report to, so it never causes another.
local function report(r)
  local endpoint = r.head[H_REPORT_TO]
  local unique = redis.sha1hex(r.id .. r.d[D_STATUS] .. clock[2])
  local parameters = {
    notification = r.notification, delivery = r.id, code = r.head[H_CODE], channel = r.d[D_CHANNEL],
    recipient = cjson.decode(r.d[D_TARGET]).recipient, status = r.d[D_STATUS], tenant = r.head[H_TENANT],
  }
  local target = cjson.encode({ recipient = 0, address = endpoint, kind = 'endpoint' })
  local head = new.Head({ tenant = r.head[H_TENANT], code = REPORT_CODE, count = 1 })
  local delivery = new.StoredDelivery({
    status = 'queued', channel = 'webhook', destination = 'webhook:@' .. endpoint, priority = NORMAL_PRIORITY,
    people = {}, target = target, secrets = {},
  })
  create(string.format('%011x', now) .. string.sub(unique, 1, 13), head, { delivery }, { 'p', cjson.encode(parameters) })
end

-- What this script closed, for the caller's log.
local closed = {}
local cancel

-- A script that has more to do than this leaves it to the next, so that none holds Redis for long.
local function has_closed_enough() return #closed >= MOST_CLOSED end

local function is_spent() return loaded >= MOST_LOADED or has_closed_enough() end

local function cancel_what_it_replaced(r)
  for _, earlier in ipairs(load_range(r.notification, r.head, r.d[D_SIBLINGS][1], r.number - 1)) do
    if earlier.d[D_CHANNEL] ~= r.d[D_CHANNEL] then cancel(earlier, 'Its fallback was sent in its place.') end
  end
end

local function close(r, status, reason)
  local head, d = r.head, r.d
  if OPEN[d[D_STATUS]] then call('ZREM', lane_of(r), r.id) end
  unhold(r)
  set_status(r, status, reason)
  if status ~= 'failed' then
    d[D_SECRETS] = {}
  elseif keeps_secrets(head) then
    call('ZADD', P .. 'aging:dead-letters', NOW, r.id)
  end
  add(counts, 'outcome|' .. d[D_CHANNEL] .. '|' .. status .. '|' .. head[H_CODE], 1)
  add(hourly, status, 1)
  if d[D_SIBLINGS][1] and head[H_STANDBY] > 0 then fall_back(r) end
  if head[H_REPORT_TO] ~= '' then report(r) end
  wind_up(r)
  save(r)
  if d[D_IS_FALLBACK] and WENT_OUT[status] then cancel_what_it_replaced(r) end
end

-- Close a delivery that no worker tried, and so none has logged.
local function close_unsent(r, status, reason)
  close(r, status, reason)
  closed[#closed + 1] = new.Closed({ id = r.id, code = r.head[H_CODE], channel = r.d[D_CHANNEL], status = status })
end

-- What is in flight cannot be stopped, but it will not be tried again. Nor will a dead letter come back by itself.
function cancel(r, reason)
  if OPEN[r.d[D_STATUS]] and r.d[D_LEASE] == '' then
    close_unsent(r, 'cancelled', reason)
  elseif OPEN[r.d[D_STATUS]] or r.d[D_STATUS] == 'failed' then
    r.d[D_STOP] = true
    save(r)
  end
end

-- `records` are of one notification, and share its head.
local function cancel_all(records, reason, must_stop)
  if not records[1] then return end
  for _, r in ipairs(records) do
    if r.d[D_STATUS] == 'standby' then drop_standby(r) end
  end
  for _, r in ipairs(records) do
    if must_stop and must_stop() then break end
    cancel(r, reason)
  end
  wind_up(records[1])
  call('HSET', records[1].key, 'h', pack(records[1].head))
end
