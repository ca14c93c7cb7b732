-- Nobody could say that they live while Redis was away. Each gets a moment to do so before they count as dead.
local LONGEST_GAP, GRACE = 3000, 2000

-- Keeps when anyone last beat, and since when they have done so without a gap.
local function note_beat(key)
  if now - (call('HGET', key, 'last') or 0) > LONGEST_GAP then call('HSET', key, 'since', NOW) end
  call('HSET', key, 'last', NOW)
end

local function is_just_back(key)
  local beat = call('HMGET', key, 'last', 'since')
  return beat[1] and (now - beat[1] > LONGEST_GAP or now - beat[2] < GRACE)
end
