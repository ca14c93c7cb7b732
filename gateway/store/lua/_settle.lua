-- uses refusals
-- Recording what a worker made of a claim.
local OUT_OF_DATE = 'It waits for a worker with the newest settings: one with older ones would choose another provider.'

local took = {} -- how many were sent within each bucket's time

local function time_to_deliver(milliseconds)
  local bucket = 1
  while input.buckets[bucket] and milliseconds > input.buckets[bucket] do bucket = bucket + 1 end
  add(took, bucket, 1)
  add(counts, 'took_ms|' .. input.channel, milliseconds)
end

local function retry(r, status, reason, due, held)
  if r.d[D_STOP] then return close_unsent(r, 'cancelled', 'Cancelled during an attempt, which failed.') end
  if held ~= '' and not has_expired(r.head, now) then
    hold(r, held ~= 'until recovery')
  elseif has_expired(r.head, due) then
    return close_unsent(r, 'expired', 'It would expire before the next attempt.')
  end
  set_status(r, status, reason)
  put_in_lane(r, due)
  save(r)
end

local function put_back(r, delay)
  if r.d[D_STOP] then return close_unsent(r, 'cancelled', 'Cancelled on request.') end
  put_in_lane(r, delay > 0 and now + delay or math.min(r.d[D_DUE], now))
  save(r)
end

local function settle(outcome)
  local r = load(outcome[O_ID])
  if not r or r.d[D_LEASE] ~= outcome[O_LEASE] then return end
  local d, status, attempts, reason = r.d, outcome[O_STATUS], outcome[O_ATTEMPTS], outcome[O_REASON]
  if (reason ~= '' or attempts[2]) and is_erased(r) then
    reason = ''
    for _, attempt in ipairs(attempts) do attempt[A_ERROR] = '' end
  end
  local failures, delay = outcome[O_FAILURES], outcome[O_DELAY_MS]
  for _, attempt in ipairs(attempts) do add_attempt(r, attempt) end
  local limits = outcome[O_VERDICTS][1] and input.providers[provider_of(d[D_DESTINATION])]
  local suppression = outcome[O_SUPPRESS]
  if limits then
    note_verdicts(d[D_DESTINATION], r.head[H_TENANT], outcome[O_VERDICTS], limits)
    local was_taken = not OPEN[status] and status ~= 'failed'
    local run, is_at_fault = note_answers(r, outcome[O_VERDICTS], was_taken, suppression == 'bounce')
    if run and outcome[O_HELD] == 'as a suspect' then
      delay = math.max(delay, wait_for_turn(r, run))
    elseif run and not is_at_fault and outcome[O_IS_REFUSED] then
      -- It was claimed before the account was blamed.
      status, failures, suppression = 'retrying', d[D_FAILURES], ''
    end
    if run and OPEN[status] and OPEN[d[D_STATUS]] and not d[D_STOP] then fall_back_meanwhile(r) end
  end
  d[D_LEASE], d[D_FAILURES], d[D_AWAITS_RECEIPT] = '', failures, outcome[O_AWAITS_RECEIPT]
  if suppression ~= '' then suppress_recipient(r, suppression, reason) end
  if status == 'sent' then time_to_deliver(math.max(now - d[D_DUE], 0)) end
  if not OPEN[d[D_STATUS]] then return save(r) end -- its receipt came first
  if outcome[O_MOVE_TO] ~= '' then
    local is_up_to_date = (call('HGET', P .. 'routing', input.channel) or '') == input.rules
    if is_up_to_date and not d[D_STOP] then return move(r, outcome[O_MOVE_TO], now) end
    return retry(r, d[D_STATUS], OUT_OF_DATE, now + 2000, '')
  end
  if status == UNSTARTED then return put_back(r, delay) end
  if OPEN[status] then return retry(r, status, reason, now + delay, outcome[O_HELD]) end
  close(r, status, reason)
  if outcome[O_REFERENCE] ~= '' then await_receipts(r, outcome[O_REFERENCE]) end
end

local function settle_all(outcomes)
  for _, outcome in ipairs(outcomes) do settle(outcome) end
  bring_back_suspects()
  for bucket, count in pairs(took) do add(counts, 'took|' .. input.channel .. '|' .. bucket, count) end
end
