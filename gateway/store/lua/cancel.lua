#!lua flags=allow-oom
-- uses totals lanes held lifecycle
-- Stop whatever of a notification has not started, its fallbacks included.
local head = load_head(input)
if head then cancel_all(load_range(input, head), 'Cancelled on request.') end
flush()
return answer(closed)
