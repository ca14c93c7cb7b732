#!lua flags=allow-oom
-- uses totals lanes lifecycle eviction
-- Store a tenant's profile, or delete it. Returns whether there was room.
local key = P .. 'tenant:' .. input.tenant
if input.version == '' then
  call('DEL', key)
  call('ZREM', P .. 'tenants', input.tenant)
elseif make_room(call('INFO', 'memory'), #ARGV[1]) then
  call('HSET', key, 'version', input.version, 'profile', input.profile, 'rate', input.rate)
  call('ZADD', P .. 'tenants', '0', input.tenant)
else
  return pack(false)
end
return pack(true)
