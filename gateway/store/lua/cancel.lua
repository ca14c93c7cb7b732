#!lua flags=allow-oom
-- uses lifecycle
-- Stop whatever of a notification has not started, its fallbacks included. There may be more once it has
-- closed as many as one script may.
local head = load_head(input)
if head then cancel_all(load_range(input, head), 'Cancelled on request.', has_closed_enough) end
flush()
return answer(closed)
