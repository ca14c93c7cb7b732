-- uses again
-- A refusal that every message gets is the account's, whatever it says. So each account's refusals since its last
-- success are kept as a run. Once a run has reached unrelated recipients the account is blamed: what it refuses goes to
-- the failover or is held, and what had failed comes back. One that it refuses again after a success is at fault itself.
--
-- A bad list looks the same until something succeeds. So a run neither opens the breaker nor puts the failover first.
local DOMAINS_TO_BLAME, RECIPIENTS_TO_BLAME, MOST_SUSPECTS = 3, 20, 50
local SHORTEST_TURN, LONGEST_TURN, LONGEST_WAIT = 1000, 30000, 6 * 3600000
local COMES_BACK_WITHIN = 900000 -- after that, its caller or whoever is on call may have acted on the failure
local NO_RUN, NO_ACCOUNTS = new.Run({}), {}

local newly_blamed, excused = {}, {}

local function run_of(destination, position)
  local health = healths[destination]
  return health and health[HEALTH_RUNS][position] or NO_RUN
end

local function put(list, position, value, filler)
  for earlier = #list + 1, position - 1 do list[earlier] = filler end
  list[position] = value
end

local function excuse_key(r, position)
  return string.format('%sexcused:%d:%d:%s', P, r.d[D_SUSPECTED_IN][position], position, r.d[D_DESTINATION])
end

-- Whether the account has taken other messages since it refused this one. That proves nothing if it had refused those
-- too, as when a quota lets a few through at a time.
local function has_outlived_its_run(r, position)
  local since = r.d[D_SUSPECTED_IN][position] or 0
  if since == 0 or since == run_of(r.d[D_DESTINATION], position)[RUN_SINCE] then return false end
  return call('EXISTS', excuse_key(r, position)) == 0
end

-- The accounts, counted from 0, whose refusal of this delivery would say nothing about it.
local function blamed_accounts(r)
  local health = healths[r.d[D_DESTINATION]]
  if not health then return NO_ACCOUNTS end
  local blamed = {}
  for position, run in ipairs(health[HEALTH_RUNS]) do
    if run[RUN_BLAMED] > 0 and not has_outlived_its_run(r, position) then blamed[#blamed + 1] = position - 1 end
  end
  return blamed
end

local function count_distinct(suspects, field)
  local seen, count = {}, 0
  for _, suspect in ipairs(suspects) do
    if suspect[field] ~= '' and not seen[suspect[field]] then seen[suspect[field]], count = true, count + 1 end
  end
  return count
end

-- Returns whether the run has now reached unrelated recipients. An address with no domain is unrelated to any other.
-- Mistyped addresses are common, and the copies of one mail share its content, so it takes many of those.
local function add_suspect(suspects, r, says_no_mailbox)
  local recipient = r.d[D_PEOPLE][1] or ''
  local domain = string.match(cjson.decode(r.d[D_TARGET]).address, '@([^@]*)$')
  local group = domain and redis.sha1hex(string.lower(domain)) or recipient
  for _, earlier in ipairs(suspects) do
    if string.find(earlier[SUSPECT_ID], r.notification, 1, true) then group = '' end
  end
  if says_no_mailbox then group = '' end
  suspects[#suspects + 1] = new.Suspect({ id = r.id, at = now, recipient = recipient, group = group })
  if #suspects > MOST_SUSPECTS then table.remove(suspects, 1) end
  return count_distinct(suspects, SUSPECT_GROUP) >= DOMAINS_TO_BLAME
    or count_distinct(suspects, SUSPECT_RECIPIENT) >= RECIPIENTS_TO_BLAME
end

-- Returns the run, if the account is blamed for this refusal.
local function note_refusal(r, position, says_no_mailbox)
  if has_outlived_its_run(r, position) then return end
  local destination = r.d[D_DESTINATION]
  local run = run_of(destination, position)
  if run[RUN_SINCE] == 0 then
    run = new.Run({ since = now })
    put(healths[destination][HEALTH_RUNS], position, run, NO_RUN)
  end
  if run[RUN_BLAMED] == 0 then
    if not add_suspect(run[RUN_SUSPECTS], r, says_no_mailbox) then return end
    run[RUN_BLAMED], newly_blamed[destination] = now, true
  end
  put(r.d[D_SUSPECTED_IN], position, run[RUN_SINCE], 0)
  return run
end

local function note_success(r, position)
  local destination = r.d[D_DESTINATION]
  local excuse = (r.d[D_SUSPECTED_IN][position] or 0) > 0 and excuse_key(r, position)
  if excuse and not excused[excuse] then excused[excuse] = call('SET', excuse, '', 'PX', LONGEST_WAIT) end
  local runs = healths[destination] and healths[destination][HEALTH_RUNS]
  if not runs then return end
  -- When a quota runs out, the last mails that it let in are answered after the first refusals.
  local run, attempts = runs[position] or NO_RUN, r.d[D_ATTEMPTS]
  if run[RUN_BLAMED] > 0 and attempts[#attempts][A_AT] + now - input.clock_ms < run[RUN_SINCE] then return end
  -- The failover's run ends with the first account's, since nothing may go there again to end it.
  for each = #runs, position, -1 do runs[each] = nil end
  recovered[destination] = true
end

-- Follows `note_verdicts`. Returns the run of a blamed account that refused it, and whether any other refused it too.
local function note_answers(r, verdicts, was_taken, says_no_mailbox)
  local blamed, is_at_fault = nil, false
  for position = 1, #verdicts do
    if verdicts[position] == 'refused' then
      local run = note_refusal(r, position, says_no_mailbox)
      blamed, is_at_fault = run or blamed, is_at_fault or not run
    elseif was_taken and verdicts[position] == 'up' then
      note_success(r, position)
    end
  end
  return blamed, is_at_fault
end

-- Those that are held take turns at finding out, so that the account is asked seldom however many they are.
local function wait_for_turn(r, run)
  local turn = math.min(math.max((now - run[RUN_BLAMED]) / 10, SHORTEST_TURN), LONGEST_TURN)
  return math.floor(math.min(call('ZCARD', held_key(r.d[D_DESTINATION])) * turn, LONGEST_WAIT))
end

local function lift_its_suppression(r, suspect)
  local tenant, digest = r.head[H_TENANT], suspect[SUSPECT_RECIPIENT]
  local entry = load_suppression(tenant, digest)
  local block = entry and entry[S_BLOCKS]['']
  if not block or block[BLOCK_REASON] ~= 'bounce' or block[BLOCK_AT] ~= suspect[SUSPECT_AT] then return end
  entry[S_BLOCKS][''] = nil
  save_suppression(tenant, digest, entry)
end

local function fallback_took_over(r)
  local last = r.d[D_SIBLINGS][2]
  for _, later in ipairs(last and load_range(r.notification, r.head, r.number + 1, last) or {}) do
    local d = later.d
    local is_under_way = OPEN[d[D_STATUS]] or WENT_OUT[d[D_STATUS]]
    if d[D_IS_FALLBACK] and d[D_CHANNEL] ~= r.d[D_CHANNEL] and is_under_way then return true end
  end
end

-- Its fallback does not wait to learn whose fault it is.
local function fall_back_meanwhile(r)
  if not r.d[D_SIBLINGS][1] or r.head[H_STANDBY] == 0 then return end
  local status = r.d[D_STATUS]
  r.d[D_STATUS] = 'failed'
  fall_back(r)
  r.d[D_STATUS] = status
end

local function bring_back(suspect, position, run)
  local r = load(suspect[SUSPECT_ID])
  if not r then return end
  lift_its_suppression(r, suspect)
  if r.d[D_STATUS] ~= 'failed' or r.d[D_STOP] or now - suspect[SUSPECT_AT] > COMES_BACK_WITHIN then return end
  if why_not_again(r) or fallback_took_over(r) then return end
  reopen(r)
  put(r.d[D_SUSPECTED_IN], position, run[RUN_SINCE], 0)
  save(r)
end

-- This comes after all outcomes, since one of them may yet be a success, or share a head with a suspect.
local function bring_back_suspects()
  for destination in pairs(newly_blamed) do
    for position, run in ipairs(healths[destination][HEALTH_RUNS]) do
      if run[RUN_BLAMED] > 0 then
        for _, suspect in ipairs(run[RUN_SUSPECTS]) do bring_back(suspect, position, run) end
        run[RUN_SUSPECTS] = {}
      end
    end
  end
end
