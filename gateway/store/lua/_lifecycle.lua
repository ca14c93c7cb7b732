-- uses holdings
-- Every change of a delivery's status, and what follows from it.

local MOST_ATTEMPTS_KEPT = 50
local LAPSED = 'The worker stopped answering with this in flight; the provider may have taken it.'

local function flush()
  flush_holdings()
  flush_totals()
  flush_lanes()
end

local function count_open(r, step) add(counts, 'open|' .. provider_of(r.d[D_DESTINATION]), step) end

local function tally(r, step)
  local head, status = r.head, r.d[D_STATUS]
  if OPEN[status] then
    head[H_OPEN] = head[H_OPEN] + step
    count_open(r, step)
  elseif status == 'failed' then
    head[H_FAILED] = head[H_FAILED] + step
    if head[H_FAILED] == 0 then head[H_SETTLED] = 0 end -- so that it is wound up again, as one that may be evicted
  elseif status == 'standby' then
    head[H_STANDBY] = head[H_STANDBY] + step
  end
end

local function add_attempt(r, attempt)
  local attempts, kind = r.d[D_ATTEMPTS], attempt[A_KIND]
  attempt[A_PROVIDER] = provider_of(r.d[D_DESTINATION])
  attempts[#attempts + 1] = attempt
  if #attempts > MOST_ATTEMPTS_KEPT then
    table.remove(attempts, 11) -- keep how it began
  elseif kind ~= '' then
    r.head[H_BYTES] = r.head[H_BYTES] + ATTEMPT_BYTES + #attempt[A_ERROR]
  end
  add(counts, 'attempt|' .. attempt[A_PROVIDER] .. '|' .. (kind == '' and 'ok' or kind), 1)
end

local function note_lapse(r)
  r.d[D_LEASE] = ''
  add_attempt(r, new.StoredAttempt({ at = now, adapter = '', kind = 'uncertain', error = LAPSED, provider_id = '' }))
end

local function list_under_people(r)
  for _, digest in ipairs(r.d[D_PEOPLE]) do call('ZADD', P .. 'person:' .. digest, '0', r.id) end
end

local function unlist_under_people(r)
  for _, digest in ipairs(r.d[D_PEOPLE]) do call('ZREM', P .. 'person:' .. digest, r.id) end
end

local function set_status(r, status, reason)
  r.d[D_REASON] = reason or ''
  if r.d[D_STATUS] == status then return recharge(r.head) end
  if r.d[D_STATUS] == 'standby' then list_under_people(r) else set_listed(r, false) end
  tally(r, -1)
  r.d[D_STATUS], r.d[D_CHANGED] = status, now
  tally(r, 1)
  set_listed(r, true)
  recharge(r.head)
end

local function watch_deadline(notification, head)
  if head[H_EXPIRES] > 0 then call('ZADD', P .. 'deadlines', head[H_EXPIRES], notification) end
end

local function has_expired(head, at) return head[H_EXPIRES] > 0 and head[H_EXPIRES] <= at end

-- `r` is the recipient's next fallback, and what comes before it was due at `since`.
local function time_fallback(r, since)
  if r.head[H_FALLBACK_AFTER] > 0 then call('ZADD', P .. 'fallbacks', since + r.head[H_FALLBACK_AFTER], r.id) end
end

local function untime_fallback(r)
  if r.head[H_FALLBACK_AFTER] > 0 then call('ZREM', P .. 'fallbacks', r.id) end
end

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

-- What is in flight cannot be stopped, but it will not be tried again.
function cancel(r, reason)
  if not OPEN[r.d[D_STATUS]] then return end
  if r.d[D_LEASE] == '' then
    close_unsent(r, 'cancelled', reason)
  else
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

-- A provider's id leads to the delivery for as long as that is kept. It is written as providers/adapters.py does.
local function forget_reference(r)
  local attempt = r.d[D_AWAITS_RECEIPT] and r.d[D_ATTEMPTS][#r.d[D_ATTEMPTS]]
  if not attempt then return end
  local provider = provider_of(r.d[D_DESTINATION])
  local named = provider == r.d[D_CHANNEL] and '' or provider .. ':'
  call('DEL', P .. 'reference:' .. named .. attempt[A_ADAPTER] .. ':' .. attempt[A_PROVIDER_ID])
end

local function purge(notification, head)
  for _, r in ipairs(load_range(notification, head)) do
    if r.d[D_STATUS] == 'standby' then untime_fallback(r) else set_listed(r, false) end
    unlist_under_people(r)
    forget_reference(r)
    if head[H_SECRETS] ~= SECRETS_NONE then call('ZREM', P .. 'aging:dead-letters', r.id) end
  end
  release_files(head)
  count_shared_blobs(head, -1)
  add(holdings, head[H_TENANT], -head[H_CHARGED])
  call('DEL', P .. 'n:' .. notification)
end

-- Apply `action` to at most `most` notifications that settled by `latest`. Returns how many entries it took.
local function take_settled(name, latest, most, action)
  local key, taken, put_back = P .. 'aging:' .. name, 0, 0
  for _, entry in ipairs(call('LRANGE', key, 0, most - 1)) do
    local notification, at = string.match(entry, '^(.*):(%d+)$')
    if tonumber(at) > latest or is_spent() then break end
    taken = taken + 1
    local head, is_left_alone = load_head(notification)
    if head then
      if stamp(notification, head) == entry then action(notification, head) end
    elseif is_left_alone then
      call('RPUSH', key, entry) -- left to a process of another release
      put_back = put_back + 1
    end
  end
  if taken > 0 then call('LTRIM', key, taken, -1) end
  return taken - put_back
end
