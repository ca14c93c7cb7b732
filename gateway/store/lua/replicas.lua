#!lua flags=allow-oom
-- How many replicas to wait for. It writes, so that the wait also covers a change that an earlier try made.
call('HINCRBY', P .. 'counts', 'confirmed', 1)
return pack(live_replicas(call('INFO', 'replication')))
