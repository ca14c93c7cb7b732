#!lua flags=allow-oom
-- uses purging suppressions health beat leases gate again
-- Apply one verb to those of some deliveries that have `input.status`. It stops early once it has read much besides.
-- A verb has `refuse`, which gives a reason or nothing, and `act`.
local MOST_READ_BESIDES = 2000
local read_besides = 0
local replay, cancel_one, delete, retry = {}, {}, {}, {}

local function standbys_of(r)
  local standbys = {}
  if r.head[H_STANDBY] == 0 or not r.d[D_SIBLINGS][1] then return standbys end
  for _, sibling in ipairs(load_range(r.notification, r.head, unpack(r.d[D_SIBLINGS]))) do
    if sibling.d[D_STATUS] == 'standby' then standbys[#standbys + 1] = sibling end
  end
  return standbys
end

function replay.refuse(r)
  local is_still_suppressed = r.d[D_STATUS] == 'suppressed' and (suppressed(r) or opted_out(r))
  return why_not_again(r) or is_still_suppressed and 'its recipient is still suppressed, or has opted out'
end

function replay.act(r)
  r.d[D_STOP] = false
  reopen(r)
end

cancel_one.acts_regardless = true

function cancel_one.refuse(r)
  return r.d[D_LEASE] ~= '' and 'it is in flight, though it will not be tried again'
end

function cancel_one.act(r)
  local records = standbys_of(r) -- or the first of them would start
  records[#records + 1] = r
  cancel_all(records, 'Cancelled on request.')
end

local function has_deliveries(r)
  for number = 0, r.head[H_COUNT] - 1 do
    read_besides = read_besides + 1
    local d = load_packed('HGET', r.key, number)
    if d and d[D_STATUS] ~= 'standby' and d[D_STATUS] ~= 'deleted' then return true end
  end
end

function delete.refuse() end

function delete.act(r)
  local head, d = r.head, r.d
  set_listed(r, false)
  tally(r, -1)
  if head[H_SECRETS] ~= SECRETS_NONE then call('ZREM', P .. 'aging:dead-letters', r.id) end
  -- What the notification's deliveries share may be about this person, so an erasure must still find its way here.
  d[D_STATUS], d[D_ATTEMPTS], d[D_REASON], d[D_SECRETS] = 'deleted', {}, '', {}
  save(r)
  if head[H_OPEN] + head[H_FAILED] == 0 then
    if not has_deliveries(r) then
      read_besides = read_besides + head[H_COUNT]
      return purge(r.notification, head)
    end
    head[H_SETTLED] = 0 -- what is left is kept for `retention`, not as long as a dead letter
    wind_up(r)
  end
  call('HSET', r.key, 'h', pack(head))
end

function retry.refuse(r)
  if r.d[D_LEASE] ~= '' then return 'it is in flight' end
  if has_expired(r.head, now) then return 'it has expired' end
end

function retry.act(r)
  if r.d[D_STATUS] == 'scheduled' and r.d[D_DUE] > now then
    r.d[D_DUE] = now
    set_status(r, 'queued')
    local fallback = standbys_of(r)[1]
    if fallback then time_fallback(fallback, now) end
  end
  unhold(r) -- under an open breaker it may now be the probe
  put_in_lane(r, math.min(tonumber(call('ZSCORE', lane_of(r), r.id)) or now, now)) -- one that is due keeps its place
  save(r)
end

local verb = ({ replay = replay, cancel = cancel_one, delete = delete, retry = retry })[input.verb]
local looked_at, done, refusals = 0, 0, {}
while input.ids[looked_at + 1] and read_besides < MOST_READ_BESIDES do
  looked_at = looked_at + 1
  local r = load(input.ids[looked_at])
  if r and (r.d[D_STATUS] == input.status or (input.status == 'open' and OPEN[r.d[D_STATUS]])) then
    local refusal = verb.refuse(r)
    if refusal then refusals[#refusals + 1] = refusal end
    if not input.dry_run and (not refusal or verb.acts_regardless) then
      verb.act(r)
      done = done + (refusal and 0 or 1)
    end
  end
end
flush()
return answer(new.Applied({ looked_at = looked_at, done = done, refusals = refusals, closed = closed }))
