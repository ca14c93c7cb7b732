#!lua flags=allow-oom
-- How many replicas to wait for. With any, it writes, so that the wait also covers a change that an earlier try made.
local info = call('INFO', 'replication', 'persistence')
local following = live_replicas(info)
if following > 0 then
  call('HINCRBY', P .. 'counts', 'confirmed', 1)
  -- A master forgets a replica that has dropped away. Where no Sentinel remembers it, we must. A backup has no port.
  if not input.has_sentinels and string.find(info, 'port=[1-9]%d*,state=online') then call('SET', P .. 'replicated', 1, 'NX') end
end
return pack({ following, call('EXISTS', P .. 'replicated') == 1, info_number(info, 'aof_enabled') == 1 })
