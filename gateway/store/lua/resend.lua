#!lua flags=allow-oom
-- uses lifecycle room keys again
-- Store a closed delivery again, as the one delivery of a new notification.
local notification, key = input.as, input.key ~= '' and P .. 'key:' .. input.key
local holder = notification .. ' ' .. input.fingerprint
local GONE = 'it is no longer kept'

local function reply(resent)
  flush()
  return answer(resent)
end

local earlier = key and call('GET', key) or call('EXISTS', P .. 'n:' .. notification) == 1 and holder
if earlier then
  add(counts, 'repeated', 1) -- also a write, so that WAIT covers the first
  return reply(new.Resent({ holder = earlier }))
end

local r = load(input.id)
local refusal = not r and GONE or OPEN[r.d[D_STATUS]] and 'it is still open, so retry it instead' or why_not_again(r)
if refusal then return reply(new.Resent({ refusal = refusal })) end

local old, d = r.head, r.d
local content, target, people = call('HMGET', r.key, 'p', 'x', 'e'), d[D_TARGET], d[D_PEOPLE]
local envelope = content[3] and cjson.decode(content[3])

-- A copy names the person whose mail it was, so their erasure must reach it as its own recipient's does.
if cjson.decode(target).kind == 'copy' then
  local own, original = cjson.decode(target), load(r.notification .. '-' .. (envelope.mail_number or 0))
  own.kind = nil
  target = cjson.encode(own)
  for _, digest in ipairs(original.d[D_PEOPLE]) do people[#people + 1] = digest end
end
-- It goes to one address, and names no other.
content[3] = envelope and needs_files(r) and cjson.encode({ reply_to = envelope.reply_to, files = envelope.files })

local fields, size = {}, #target
for position, name in ipairs({ 'p', 'x', 'e' }) do
  if content[position] then
    fields[#fields + 1], fields[#fields + 2], size = name, content[position], size + #content[position]
  end
end

local lack = lack_of_room(old[H_TENANT], size)
if lack then return reply(new.Resent({ lack = lack, tenant = old[H_TENANT] })) end
-- It may itself have gone to make room, and its template with it.
if call('EXISTS', r.key) == 0 then return reply(new.Resent({ refusal = GONE })) end

local files = needs_files(r) and old[H_FILES] or {}
local head = new.Head({
  tenant = old[H_TENANT], code = old[H_CODE], template = old[H_TEMPLATE], category = old[H_CATEGORY],
  profile = old[H_PROFILE], expires = old[H_EXPIRES], report_to = old[H_REPORT_TO], files = files,
  secrets = old[H_SECRETS], count = 1,
})
local delivery = new.StoredDelivery({
  status = 'queued', channel = d[D_CHANNEL], destination = d[D_DESTINATION], priority = d[D_PRIORITY],
  people = people, target = target, secrets = d[D_SECRETS], is_heavy = d[D_IS_HEAVY],
})
create(notification, head, { delivery }, fields)
cancel(r) -- or a dead letter might come back, and arrive beside its copy
add(counts, 'accepted|' .. head[H_CODE], 1)
if key then take_key(input.key, holder, head[H_TENANT], input.key_seconds) end
charge_for_keys(input.key_seconds)
return reply(new.Resent({ holder = holder }))
