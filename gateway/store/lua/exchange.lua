#!lua flags=allow-oom
-- uses lifecycle suppressions receipts health beat leases gate settle rates stalls takeover claim
-- One worker's exchange on one channel: settle what it finished, renew its leases, claim what can start now.
-- Safe to run twice: a settled lease no longer matches, and a claim that nobody heard of lapses.
-- A second argument asks for the number of replicas to wait for.
local function field_of_each(items, field)
  local values = {}
  for position, item in ipairs(items) do values[position] = item[field] end
  return values
end

settle_all(input.outcomes)
forget_leases(field_of_each(input.outcomes, O_ID))
-- No record is read. A worker that has lost the lease only puts off the next attempt while its own goes on.
for _, held in ipairs(input.renewals) do call('ZADD', held[1], 'XX', 'GT', LEASE_ENDS, held[2]) end
note_leases(field_of_each(input.renewals, 2), LEASE_ENDS)
note_stalls(input.stalls, LEASE_ENDS)
if input.room > 0 then take_over_lapsed() end
save_healths()
flush_lanes()

local soonest = input.room > 0 and claim_from_channel() or math.huge
note_leases(field_of_each(claims, C_ID), LEASE_ENDS)
save_healths()
flush()

local wait = soonest <= instant and 0 or math.ceil(math.min(soonest - now, input.lease_ms))
local replicas = ARGV[2] and (claims[1] or input.outcomes[1]) and live_replicas(call('INFO', 'replication')) or -1
local listed_profiles = {}
for version, profile in pairs(profiles) do listed_profiles[#listed_profiles + 1] = { version, profile or '' } end
return pack(new.Exchanged({ claims = claims, profiles = listed_profiles, closed = closed, wait_ms = wait, replicas = replicas }))
