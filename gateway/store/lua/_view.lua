-- A record as readers see it: with when it is next due, and what it waits for.

local function is_shown(r) return r.d[D_STATUS] ~= 'standby' and r.d[D_STATUS] ~= 'deleted' end

-- The deliveries of a page mostly wait for the same things.
local function asked_once(ask)
  local answers = {}
  return function(question)
    if answers[question] == nil then answers[question] = ask(question) end
    return answers[question]
  end
end

local workers_in = asked_once(count_signatures)

local pause_of = asked_once(function(destination)
  local health, paused_by = load_packed('GET', P .. 'health:' .. destination), ''
  for _, account in ipairs(health and health[HEALTH_PAUSE_ENDS] > 0 and health[HEALTH_ACCOUNTS] or {}) do
    if paused_by ~= 'misconfigured' then paused_by = account[ACCOUNT_TROUBLE] end
  end
  return paused_by
end)

-- As its last claim left it. A bucket that nobody draws on soon goes.
local is_drained = asked_once(function(bucket) return (tonumber(call('HGET', bucket, 'tokens')) or 1) < 1 end)

local function view(r)
  local d, due, wait = r.d, 0, nil
  if OPEN[d[D_STATUS]] then
    local provider, score = provider_of(d[D_DESTINATION]), tonumber(call('ZSCORE', lane_of(r), r.id)) or 0
    local is_early = score > now or (score == 0 and d[D_STATUS] ~= 'queued') -- no lane has it before its upgrade
    local stage = is_early and 'early' or 'due'
    if d[D_LEASE] == '' then due = score else stage = score > now and 'sending' or 'lapsed' end
    local pace = is_drained(tenant_bucket_key(d[D_CHANNEL], r.head[H_TENANT])) and 'tenant'
      or is_drained(P .. 'rate:' .. provider) and 'provider' or ''
    local has_worker = workers_in(P .. 'delivering')[provider] ~= nil
    wait = new.Wait({ stage = stage, has_worker = has_worker, paused_by = pause_of(d[D_DESTINATION]), paced_by = pace })
  end
  return new.Record({ id = r.id, head = r.head, delivery = d, due = due, wait = wait })
end
