-- uses purging
-- Near maxmemory, settled notifications go early, oldest first. Dead letters never do.
local EVICT_AT = 0.7

local function evict_one(notification, head)
  purge(notification, head)
  add(counts, 'evicted', 1)
end

-- Makes room for `extra` more bytes, as far as one script may. Returns whether it found anything to drop.
local function evict(extra)
  local found = false
  while not is_spent() and memory_share(call('INFO', 'memory'), extra) > EVICT_AT do
    if take_settled('done', now, 100, evict_one) == 0 then break end
    flush()
    found = true
  end
  return found
end
