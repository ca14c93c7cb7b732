#!lua flags=allow-oom
-- What keeps an API of format 1 from doing harm, and the end of the upgrade.

-- It confirms each change by adding 1 to this count, which now overflows. So it answers 503, and not that it has erased
-- or recorded a receipt for a record that it cannot read. It still accepts notifications.
call('HSET', P .. 'counts', 'changes', '9223372036854775807')

if input == 'take over' and call('EXISTS', P .. 'probe') == 1 then
  -- Its readiness fails on this entry, which lasts 15 s. Or its callers would go on being told that there is no such id.
  call('HSET', P .. 'workers', 'a newer API', pack({ now + 5000, 0, {} }))
elseif input == 'begin' then
  call('DEL', P .. 'format')
elseif input == 'end' then
  call('DEL', P .. 'workers', P .. 'old-tenants')
  call('SET', P .. 'format', FORMAT)
end
return pack(true)
