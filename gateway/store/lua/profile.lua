#!lua flags=allow-oom
-- uses totals lanes held lifecycle eviction rates
-- Store a tenant's profile, or delete it. Returns whether there was room.
local key = P .. 'tenant:' .. input.tenant
local rate_before = rate_of(input.tenant)
if input.version == '' then
  call('DEL', key)
  call('ZREM', P .. 'tenants', input.tenant)
elseif make_room(call('INFO', 'memory'), #ARGV[1]) then
  call('HSET', key, 'version', input.version, 'profile', input.profile, 'rate', input.rate)
  call('ZADD', P .. 'tenants', '0', input.tenant)
else
  return pack(false)
end
if rate_before ~= input.rate then
  for _, channel in ipairs(CHANNELS) do call('DEL', tenant_bucket_key(channel, input.tenant)) end
end
return pack(true)
