#!lua flags=allow-oom
-- Set one field of a hash, even in a Redis that is over its limit.
call('HSET', P .. input.key, input.field, input.value)
return pack(true)
