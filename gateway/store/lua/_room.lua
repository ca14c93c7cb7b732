-- uses eviction
-- Who may add to a Redis that is filling up. A tenant may hold some multiple of the room that is still free, so
-- whoever holds most is refused first, and always leaves some for those who hold less.
local FULL_AT = 0.9
-- Redis grows its tables in leaps, so the last that was let in may overshoot. Those that hold little must not pay for that.
local LITTLE, FULL_FOR_ALL_AT = 0.005, 0.94
-- By priority. A tenant that is alone stops at 87%, 85% and 80%.
local MULTIPLES = { [HIGH_PRIORITY] = 32, [NORMAL_PRIORITY] = 16, [LOW_PRIORITY] = 8 }

local function measure_room(info)
  local used = used_memory(info)
  for _, argument in ipairs(ARGV) do used = used - #argument end -- they go when the script ends
  return { limit = info_number(info, 'maxmemory'), used = used, added = {}, held = {}, wanted = 0 }
end

local function held_by(tenant)
  return (call('ZSCORE', P .. HOLDINGS, tenant) or 0) + SUPPRESSION_BYTES * call('HLEN', P .. 'suppressions:' .. tenant)
end

-- Takes the bytes from `room` and returns nothing, or returns why not. `room.wanted` is then worth evicting for.
local function take_room(room, tenant, priority, bytes)
  if room.limit == 0 then return end
  -- For a moment it is there twice, since Redis keeps a buffer as large as a connection's last argument.
  if room.used + 2 * bytes > EVICT_AT * room.limit then
    -- What would not fit in an empty Redis, beside the request that brings it, must not empty this one.
    if 2 * bytes > FULL_AT * room.limit then return NO_ROOM end
    room.held[tenant] = room.held[tenant] or held_by(tenant)
    local held = room.held[tenant] + (room.added[tenant] or 0)
    local allowed = MULTIPLES[priority] * (FULL_AT * room.limit - room.used - 2 * bytes)
    if room.used + bytes <= FULL_FOR_ALL_AT * room.limit then allowed = math.max(allowed, LITTLE * room.limit) end
    if held + bytes > allowed then
      room.wanted = math.max(room.wanted, 2 * bytes)
      return (bytes <= allowed or held > room.used / 4) and OVER_SHARE or NO_ROOM
    end
  end
  room.used = room.used + bytes
  add(room.added, tenant, bytes)
end

-- For a write that is not a notification. Returns nothing, or why it may not be made.
local function lack_of_room(tenant, bytes, priority)
  local function ask()
    local room = measure_room(call('INFO', 'memory'))
    return take_room(room, tenant, priority or NORMAL_PRIORITY, bytes), room.wanted
  end
  local refusal, wanted = ask()
  if wanted > 0 and evict(wanted) then refusal = ask() end
  return refusal
end

-- For a suppression or a deletion. One that may stop a message is never refused, and the log bounds how many do.
local function lack_of_room_to_block(tenant, digest)
  return call('EXISTS', P .. 'person:' .. digest) == 0 and lack_of_room(tenant, #ARGV[1], HIGH_PRIORITY)
end
