-- Near maxmemory, settled notifications go early, oldest first.
local EVICT_AT, REFUSE_AT = 0.7, 0.85

local function evict_one(notification, head)
  purge(notification, head)
  add(counts, 'evicted', 1)
end

local function evict(name, down_to, share, extra)
  for _ = 1, 20 do
    if share <= down_to or take_settled(name, now, 100, evict_one) == 0 then break end
    flush()
    share = memory_share(call('INFO', 'memory'), extra)
  end
  return share
end

-- Does a bounded amount. Returns whether `extra` more bytes fit.
local function make_room(info, extra)
  local share = memory_share(info, extra)
  if share <= EVICT_AT then return true end
  -- What would not fit in an empty Redis, beside the request that brings it, must not empty this one.
  if 2 * extra > REFUSE_AT * info_number(info, 'maxmemory') then return false end
  share = evict('done', EVICT_AT, share, extra)
  -- Dead letters may still be replayed, so they go only to avoid a refusal.
  if call('EXISTS', P .. 'aging:done') == 0 then share = evict('failed', REFUSE_AT, share, extra) end
  return share <= REFUSE_AT
end
