#!lua flags=allow-oom
-- token:DIGEST has the content that a callback's token first came with, and the providers that have recorded it.
-- Providers that share an account get the same callback, so each spends it for itself.
local key = P .. 'token:' .. input.token
if call('HSETNX', key, '', input.content) == 1 then
  call('EXPIRE', key, input.seconds)
elseif call('HGET', key, '') ~= input.content then
  return pack('other content')
end
if input.spend then call('HSET', key, input.provider, '') end
return pack(call('HEXISTS', key, input.provider) == 1 and 'spent' or 'unspent')
