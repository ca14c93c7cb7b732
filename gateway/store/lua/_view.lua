-- A record as readers see it: with when it is next due, and why its destination is paused, if it is.
local function view(r)
  local due, paused_by = 0, ''
  if OPEN[r.d[D_STATUS]] and r.d[D_LEASE] == '' then
    due = tonumber(call('ZSCORE', lane_of(r), r.id)) or 0
    local health = load_packed('GET', P .. 'health:' .. r.d[D_DESTINATION])
    for _, account in ipairs(health and health[HEALTH_PAUSE_ENDS] > 0 and health[HEALTH_ACCOUNTS] or {}) do
      if paused_by ~= 'misconfigured' then paused_by = account[ACCOUNT_TROUBLE] end
    end
  end
  return new.Record({ id = r.id, head = r.head, delivery = r.d, due = due, paused_by = paused_by })
end
