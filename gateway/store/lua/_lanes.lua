-- Putting a delivery in its lane, and telling the three sets above the lane that it has work.

-- The back of a line. It is finer than `now`, so that turns are kept within one millisecond too.
local INSTANT = string.format('%s.%03d', NOW, clock[2] % 1000)
local instant = tonumber(INSTANT)
local woken_lanes, woken_destinations = {}, {}

local function as_score(due) return due <= instant and INSTANT or due end

local function put_in_lane(r, due)
  local lane = lane_of(r)
  call('ZADD', lane, due == now and NOW or due, r.id)
  local woken = woken_lanes[lane]
  if not woken or due < woken.due then
    woken_lanes[lane] = { destination = r.d[D_DESTINATION], priority = r.d[D_PRIORITY], tenant = r.head[H_TENANT], due = due }
  end
end

local function wake_lane(lane)
  local priority, tenant, destination = string.match(lane, '^due:([^:]*):([^:]*):(.*)', #P + 1)
  woken_lanes[lane] = { destination = destination, priority = priority, tenant = tenant, due = now }
end

local function wake_destination(destination, due)
  woken_destinations[destination] = math.min(woken_destinations[destination] or due, due)
end

local function bring_forward(key, member, due) return call('ZADD', key, 'LT', 'CH', as_score(due), member) == 1 end

local function flush_lanes()
  for _, woken in pairs(woken_lanes) do
    local destination = woken.destination
    if bring_forward(turns_key(destination, woken.priority), woken.tenant, woken.due) then
      wake_destination(destination, woken.due)
    end
  end
  local providers = {}
  for destination, due in pairs(woken_destinations) do
    local provider = provider_of(destination)
    if bring_forward(destinations_key(provider), destination, due) then
      providers[provider] = math.min(providers[provider] or due, due)
      if is_named(destination) then call('SADD', P .. 'named', destination) end
    end
  end
  for provider, due in pairs(providers) do
    bring_forward(providers_key(channel_of(provider)), provider, due)
    call('PUBLISH', P .. 'wake', channel_of(provider))
  end
  woken_lanes, woken_destinations = {}, {}
end
