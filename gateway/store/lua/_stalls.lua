-- stalled:CHANNEL has the lanes whose sends go unanswered. No worker starts more there. An entry lasts as a lease does.
local stalled_key, any_stalled = P .. 'stalled:' .. input.channel, nil

-- `news` says of each lane whether it is stalled.
local function note_stalls(news, ends)
  local stalled = {}
  for lane, is_stalled in pairs(news) do
    if is_stalled then
      stalled[#stalled + 1], stalled[#stalled + 2] = ends, lane
    elseif call('ZREM', stalled_key, lane) == 1 then
      wake_lane(lane)
    end
  end
  if stalled[1] then
    call_with('ZADD', stalled_key, stalled)
    call('ZREMRANGEBYSCORE', stalled_key, '-inf', NOW)
    call('PEXPIREAT', stalled_key, ends)
  end
end

local function stalled_until(lane)
  any_stalled = any_stalled or call('EXISTS', stalled_key)
  return any_stalled == 1 and tonumber(call('ZSCORE', stalled_key, lane)) or 0
end
