-- How each destination's accounts have answered lately, kept once for all workers. It decides two things: whether
-- the failover goes first, and whether the breaker is open, so that the backlog keeps its retries and one probe goes
-- out after each pause.
local FAULTS_TO_OPEN, LONGEST_PAUSE = 5, 8000
local SHORTEST_PAUSE, PAUSE_FOR_EACH_HELD = 250, 50
local TENANTS_TO_PAUSE_ALL = 8
local FAULTS_TO_AVOID, AVOID_FOR = 3, 30000

local healths, changed_healths, recovered = {}, {}, {}

-- False for a destination with no fault.
local function health_of(destination)
  if healths[destination] == nil then healths[destination] = load_packed('GET', P .. 'health:' .. destination) end
  return healths[destination]
end

-- When the run began for which an account is blamed (see _refusals.lua); nothing if it is not.
local function blamed_since(health, position)
  local run = health[HEALTH_RUNS][position]
  return run and run[RUN_BLAMED] > 0 and run[RUN_SINCE]
end

-- `verdicts` has an entry for each account: '' if it was not tried.
local function note_verdicts(destination, tenant, verdicts, limits)
  local health = health_of(destination)
  if not health and verdicts[1] == 'up' then return end
  health = health or new.DestinationHealth({ accounts = {} })
  healths[destination], changed_healths[destination] = health, limits
  local accounts = {}
  for position = 1, limits[L_ACCOUNTS] do
    local account, verdict = health[HEALTH_ACCOUNTS][position] or new.AccountHealth({ trouble = '' }), verdicts[position] or ''
    if verdict == 'up' or verdict == 'erring' or verdict == 'refused' then
      -- That a blamed account answers is no news to what waits for it.
      if account[ACCOUNT_FAULTS] > 0 or not blamed_since(health, position) then recovered[destination] = true end
      account = new.AccountHealth({ trouble = verdict == 'erring' and verdict or '', last = now })
    elseif verdict ~= '' then
      local faults = account[ACCOUNT_FAULTS]
      local since = faults > 0 and account[ACCOUNT_SINCE] or now
      account = new.AccountHealth({ trouble = verdict, faults = faults + 1, since = since, last = now })
    end
    accounts[position] = account
  end
  health[HEALTH_ACCOUNTS] = accounts
  local failing = health[HEALTH_TENANTS]
  if accounts[1][ACCOUNT_FAULTS] == 0 then
    health[HEALTH_TENANTS] = {}
  elseif is_callers(destination) and #failing < TENANTS_TO_PAUSE_ALL and not holds(failing, tenant) then
    failing[#failing + 1] = tenant
  end
end

-- When the next probe may go, if every account keeps failing; else 0.
local function next_pause(health, limits)
  local since, misconfigured = 0, false
  for _, account in ipairs(health[HEALTH_ACCOUNTS]) do
    if account[ACCOUNT_FAULTS] < FAULTS_TO_OPEN then return 0 end
    since, misconfigured = math.max(since, account[ACCOUNT_SINCE]), misconfigured or account[ACCOUNT_TROUBLE] == 'misconfigured'
  end
  -- It is gone, not down: let its deliveries run out of retries and fail.
  if not misconfigured and now - since >= limits[L_GONE_AFTER_MS] then return 0 end
  return now + math.floor(math.min(math.max((now - since) / 2, 1000), LONGEST_PAUSE))
end

local function save_health(destination, limits)
  local health, is_troubled = healths[destination], false
  local paused_key, pause_ends = P .. 'paused:' .. provider_of(destination), next_pause(health, limits)
  if pause_ends > 0 then
    call('ZADD', paused_key, pause_ends, destination)
    call('ZREMRANGEBYSCORE', paused_key, '-inf', now - PAUSE_COUNTS_FOR_MS)
    call('PEXPIRE', paused_key, LONGEST_PAUSE + PAUSE_COUNTS_FOR_MS)
    wake_destination(destination, now) -- to work out when its next probe is
  elseif health[HEALTH_PAUSE_ENDS] > 0 then
    call('ZREM', paused_key, destination)
    wake_destination(destination, now)
  end
  health[HEALTH_PAUSE_ENDS], health[HEALTH_PAUSED_AT] = pause_ends, now
  if recovered[destination] and call('EXISTS', held_key(destination)) == 1 then call('SADD', P .. 'recovered', destination) end
  for position, account in ipairs(health[HEALTH_ACCOUNTS]) do
    local run = health[HEALTH_RUNS][position]
    is_troubled = is_troubled or account[ACCOUNT_TROUBLE] ~= '' or (run and run[RUN_SINCE] > 0)
  end
  if is_troubled then
    call('SET', P .. 'health:' .. destination, pack(health), 'PX', limits[L_GONE_AFTER_MS] + 3600000)
    if not is_callers(destination) then call('ZADD', P .. 'troubled', NOW, destination) end
  else
    call('DEL', P .. 'health:' .. destination)
    call('ZREM', P .. 'troubled', destination)
    healths[destination] = false
  end
end

local function save_healths()
  for destination, limits in pairs(changed_healths) do save_health(destination, limits) end
  changed_healths, recovered = {}, {}
end

local function is_paused(destination) return healths[destination] and healths[destination][HEALTH_PAUSE_ENDS] > 0 end

-- A few deliveries that each fail for a reason of their own look like an outage. So one that has not failed yet need
-- not wait out the pause, but for a time that grows with how many have. That is not so at a caller's host, of which
-- thousands may be down, nor while the last probe is unanswered.
local function next_probe(destination, is_idle)
  local health = healths[destination]
  if is_callers(destination) or not is_idle then return health[HEALTH_PAUSE_ENDS] end
  local doubt_lasts = call('ZCARD', held_key(destination)) * PAUSE_FOR_EACH_HELD
  return math.min(health[HEALTH_PAUSE_ENDS], health[HEALTH_PAUSED_AT] + math.max(doubt_lasts, SHORTEST_PAUSE))
end

-- Tenants share hosts such as Slack's, each with paths of its own. Returns those whom a pause holds, or nothing if all.
local function tenants_paused_at(destination)
  local failing = healths[destination][HEALTH_TENANTS]
  return failing[1] and #failing < TENANTS_TO_PAUSE_ALL and failing
end

local function standing_of(r)
  local destination, faulted = r.d[D_DESTINATION], r.d[D_FAULTED]
  if is_paused(destination) then return 'probe' end
  if faulted == 0 then return '' end
  for position, account in ipairs(healths[destination] and healths[destination][HEALTH_ACCOUNTS] or {}) do
    local since = blamed_since(healths[destination], position) or (account[ACCOUNT_FAULTS] > 0 and account[ACCOUNT_SINCE])
    if since and since <= faulted then return '' end
  end
  return 'outlived'
end

-- An account that stalls would cost every message a whole time-out.
local function failover_goes_first(destination, limits, failures)
  local health = healths[destination]
  local own, failover = health[HEALTH_ACCOUNTS][1], health[HEALTH_ACCOUNTS][2]
  if not failover or own[ACCOUNT_FAULTS] == 0 then return false end
  if failover[ACCOUNT_FAULTS] > 0 and failover[ACCOUNT_LAST] >= own[ACCOUNT_LAST] then return false end
  -- However far apart its retries are, a delivery must get to the failover.
  if failures >= FAULTS_TO_AVOID - 1 then return true end
  if own[ACCOUNT_FAULTS] < FAULTS_TO_AVOID then return false end
  if now - own[ACCOUNT_LAST] < AVOID_FOR then return true end
  own[ACCOUNT_LAST], changed_healths[destination] = now, limits -- this one finds out; the others go on avoiding it
  return false
end
