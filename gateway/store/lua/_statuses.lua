-- uses totals lanes holdings
-- A delivery's status and attempts, and the counts, lists and timers that follow them.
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
