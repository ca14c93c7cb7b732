#!lua flags=allow-oom
-- uses lifecycle room rates
-- Store a tenant's profile, or delete it. Returns '', or why there was no room.
local key = P .. 'tenant:' .. input.tenant
local rate_before = rate_of(input.tenant)
if input.version == '' then
  call('DEL', key)
  call('ZREM', P .. 'tenants', input.tenant)
else
  local refusal = lack_of_room(input.tenant, #ARGV[1])
  if refusal then return pack(refusal) end
  call('HSET', key, 'version', input.version, 'profile', input.profile, 'rate', input.rate)
  call('ZADD', P .. 'tenants', '0', input.tenant)
end
if rate_before ~= input.rate then
  for _, channel in ipairs(CHANNELS) do call('DEL', tenant_bucket_key(channel, input.tenant)) end
end
return pack('')
