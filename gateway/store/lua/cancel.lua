#!lua flags=allow-oom
-- uses totals lanes held lifecycle
-- Stop whatever of a notification has not started, its fallbacks included.
local head = load_head(input)
local records = head and load_range(input, head) or {}
for _, r in ipairs(records) do
  if r.d[D_STATUS] == 'standby' then drop_standby(r) end
end
for _, r in ipairs(records) do cancel(r, 'Cancelled on request.') end
if head then
  wind_up(records[1])
  call('HSET', records[1].key, 'h', pack(head))
end
flush()
return answer(closed)
