-- The one gate, which a due delivery passes at the moment of sending. A rule answers with nothing to let it go on,
-- with 'wait' and a time, or with a closed status and a reason. The first that answers decides.
local MOST_LAPSES, ASK_AGAIN, HELD_FOR = 10, 500, 60000

local function lapsed_lease(r)
  local d = r.d
  if d[D_LEASE] == '' then return end
  if may_yet_be_settled(d[D_LEASE]) then return 'wait', now + ASK_AGAIN end
  note_lapse(r)
  local lapses = 0
  for _, attempt in ipairs(d[D_ATTEMPTS]) do lapses = lapses + (attempt[A_ERROR] == LAPSED and 1 or 0) end
  if lapses % MOST_LAPSES == 0 then return 'failed', 'Ten workers died while sending it.' end
end

local function cancelled(r)
  if r.d[D_STOP] then return 'cancelled', 'Cancelled during an attempt whose end is unknown.' end
end

local function expired(r)
  if has_expired(r.head, now) then return 'expired', 'It expired before it could be sent.' end
end

local function suppressed(r)
  local digest = r.d[D_PEOPLE][1]
  local reason = digest and why_blocked(r, digest, '')
  if reason then return 'suppressed', 'The address is suppressed (' .. reason .. ').' end
end

-- An opt-out is the person's: one made by mail also stops the same category's SMS fallback.
local function opted_out(r)
  local tenant, category = r.head[H_TENANT], r.head[H_CATEGORY]
  if category == '' then return end
  for _, digest in ipairs(r.d[D_PEOPLE]) do
    local person = load_person(tenant, digest)
    local reason = why_blocked(r, digest, category)
    if reason == 'manual' then return 'suppressed', 'The address is suppressed for ' .. category .. ' (manual).' end
    if reason or (person and holds(person[PERSON_OPT_OUTS], category)) then
      return 'suppressed', 'The recipient opted out of ' .. category .. '.'
    end
  end
end

-- It would take the turn of a probe that says more. A recovery, or its own turn as a probe, brings it back sooner.
local function held_by_breaker(r)
  if is_paused(r.d[D_DESTINATION]) and waits_only_for_destination(r) then return 'wait', now + HELD_FOR end
end

local RULES = { lapsed_lease, cancelled, expired, suppressed, opted_out, held_by_breaker }

-- Whether it may be sent now. If not, it has been closed, or given a later time.
local function passes_gate(r)
  for position = 1, #RULES do
    local answer, detail = RULES[position](r)
    if answer == 'wait' then
      put_in_lane(r, detail)
      save(r)
      return false
    elseif answer then
      close_unsent(r, answer, detail)
      return false
    end
  end
  return true
end
