#!lua flags=no-writes
-- Some tenants' profiles, as JSON; '' for one that has none.
local profiles = {}
for position, tenant in ipairs(input) do profiles[position] = call('HGET', P .. 'tenant:' .. tenant, 'profile') or '' end
return pack(profiles)
