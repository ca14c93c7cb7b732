#!lua flags=no-writes
-- uses roster rates
-- The state of each provider that is configured or has a backlog, and the accounts that are failing.
local MOST_DESTINATIONS, MOST_LANES = 200, 600
local workers, channel_workers = count_signatures(P .. 'delivering')

-- Of the lanes that are next in line.
local function oldest_due(destinations)
  local oldest, left = now, MOST_LANES
  for _, destination in ipairs(destinations) do
    for _, priority in ipairs(PRIORITIES) do
      local line = call('ZRANGE', turns_key(destination, priority), 0, math.max(left, 0), 'WITHSCORES')
      for position = 1, #line, 2 do
        -- A tenant that waits for its own rate is not our backlog being stuck.
        local is_paced = rate_of(line[position]) > 0
        local due = first_score(lane_key(destination, priority, line[position]))
        oldest, left = math.min(oldest, is_paced and math.max(due, tonumber(line[position + 1])) or due), left - 1
      end
    end
  end
  return oldest
end

local function state_of(provider)
  local paused = call('ZRANGE', P .. 'paused:' .. provider, now - PAUSE_COUNTS_FOR_MS, '+inf', 'BYSCORE')
  local destinations, is_paused = {}, {}
  for _, destination in ipairs(paused) do
    is_paused[destination] = true
    -- Nor is a customer's dead webhook host.
    if not is_callers(destination) then destinations[#destinations + 1] = destination end
  end
  for _, destination in ipairs(call('ZRANGE', destinations_key(provider), 0, MOST_DESTINATIONS - 1)) do
    if not is_paused[destination] then destinations[#destinations + 1] = destination end
  end
  return new.Backlog({
    workers = workers[provider] or 0, backlog = tonumber(call('HGET', P .. 'counts', 'open|' .. provider)) or 0,
    oldest_seconds = (now - oldest_due(destinations)) / 1000, open_breakers = #paused,
  })
end

local function has_backlog(destination)
  for _, priority in ipairs(PRIORITIES) do
    for _, tenant in ipairs(call('ZRANGE', turns_key(destination, priority), 0, MOST_LANES)) do
      if call('EXISTS', lane_key(destination, priority, tenant)) == 1 then return true end
    end
  end
end

local providers, by_channel, troubles, awaited = {}, {}, {}, {}
for _, destination in ipairs(call('SMEMBERS', P .. 'named')) do
  if has_backlog(destination) then awaited[#awaited + 1] = destination end
end
for _, provider in ipairs(input) do providers[provider] = state_of(provider) end
for _, channel in ipairs(CHANNELS) do
  by_channel[channel] = channel_workers[channel] or 0
  for _, provider in ipairs(call('ZRANGE', providers_key(channel), 0, -1)) do
    providers[provider] = providers[provider] or state_of(provider)
  end
end
for _, destination in ipairs(call('ZRANGE', P .. 'troubled', now - TROUBLE_COUNTS_FOR_MS, '+inf', 'BYSCORE')) do
  local health = load_packed('GET', P .. 'health:' .. destination)
  for position, account in ipairs(health and health[HEALTH_ACCOUNTS] or {}) do
    local run = health[HEALTH_RUNS][position]
    local refuses_all = run and run[RUN_BLAMED] > 0 and run[RUN_BLAMED] <= now - BLAME_SHOWS_AFTER_MS
    if (refuses_all or account[ACCOUNT_TROUBLE] ~= '') and account[ACCOUNT_LAST] > now - TROUBLE_COUNTS_FOR_MS then
      local misconfigured = account[ACCOUNT_TROUBLE] == 'misconfigured'
      troubles[#troubles + 1] = new.Trouble({ destination = destination, account = position - 1, misconfigured = misconfigured })
    end
  end
end
local out_of_step = {}
for _, signature in ipairs(live_signatures(P .. 'configured')) do
  for channel, rules in pairs(signature[SIGNATURE_RULES]) do
    if rules ~= (call('HGET', P .. 'routing', channel) or rules) then out_of_step[#out_of_step + 1] = channel end
  end
end
local share = memory_share(call('INFO', 'memory'), 0)
return pack(new.State({
  providers = providers, workers = by_channel, troubles = troubles, out_of_step = out_of_step, awaited = awaited,
  memory_share = share,
}))
