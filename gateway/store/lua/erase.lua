#!lua flags=allow-oom
-- uses lifecycle suppressions choices
-- Remove one person from some notifications. What stays of a delivery is its status and its times.
-- Returns how many of the notifications it got through, how many deliveries it erased, and those that it closed.
local tenant, theirs, erased = input.tenant, {}, 0
for _, digest in ipairs(input.digests) do theirs[digest] = true end

local function is_theirs(r)
  for _, digest in ipairs(r.d[D_PEOPLE]) do
    if theirs[digest] then return true end
  end
end

local anonymised = {}

local function anonymise_suppression(digest)
  if anonymised[digest] then return end
  anonymised[digest] = true
  local own, shared = load_suppression(tenant, digest), load_suppression(EVERY_TENANT, digest)
  if own then
    own[S_ADDRESS] = ''
    for _, block in pairs(own[S_BLOCKS]) do block[BLOCK_DETAIL] = '' end
    save_suppression(tenant, digest, own)
  end
  -- What holds for every tenant keeps its address until the last that knew it has erased it.
  for position, each in ipairs(shared and shared[S_KNOWN_TO] or {}) do
    if each == tenant then
      table.remove(shared[S_KNOWN_TO], position)
      if not shared[S_KNOWN_TO][1] then shared[S_ADDRESS] = '' end
      return save_suppression(EVERY_TENANT, digest, shared)
    end
  end
end

local function scrub(r)
  unlist_under_people(r)
  if r.target.kind ~= 'copy' or is_theirs(r) then
    for _, digest in ipairs(with_chosen_addresses(tenant, r.d[D_PEOPLE])) do anonymise_suppression(digest) end
  end
  local d = r.d
  d[D_TARGET] = cjson.encode({ recipient = r.target.recipient, address = '', kind = 'erased' })
  d[D_PEOPLE], d[D_SECRETS], d[D_REASON] = {}, {}, 'The recipient was erased.'
  for _, attempt in ipairs(d[D_ATTEMPTS]) do attempt[A_ERROR] = '' end
  call('HSET', r.key, r.number, pack(d))
  erased = erased + 1
end

local function drop_from_cc(key, address)
  local found = call('HGET', key, 'e')
  if not found then return end
  local envelope, others = cjson.decode(found), {}
  for _, mailbox in ipairs(envelope.cc or {}) do
    if string.lower(mailbox.address) ~= string.lower(address) then others[#others + 1] = mailbox end
  end
  envelope.cc = others[1] and others
  call('HSET', key, 'e', cjson.encode(envelope))
end

-- Returns false if it had too many to cancel, and must be called again.
local function erase_from(notification, head)
  local key, records, recipients, still_needed = P .. 'n:' .. notification, load_range(notification, head), {}, false
  for _, r in ipairs(records) do
    r.target = cjson.decode(r.d[D_TARGET])
    if r.target.kind ~= 'copy' and is_theirs(r) then recipients[r.target.recipient] = true end
  end
  for _, r in ipairs(records) do
    if r.d[D_STATUS] == 'standby' and recipients[r.target.recipient] then drop_standby(r) end
  end
  for _, r in ipairs(records) do
    if recipients[r.target.recipient] or is_theirs(r) then
      if has_closed_enough() then
        call('HSET', key, 'h', pack(head))
        return false
      end
      cancel(r, '')
    end
  end
  for _, r in ipairs(records) do
    local status = r.d[D_STATUS]
    if recipients[r.target.recipient] then
      if status ~= 'standby' then scrub(r) end
    elseif is_theirs(r) then
      drop_from_cc(key, r.target.address)
      scrub(r)
    elseif r.target.kind ~= 'erased' and (OPEN[status] or status == 'failed' or status == 'standby') then
      still_needed = true
    end
  end
  if next(recipients) then
    -- Parameters that others still need go as secrets do: as soon as nothing more can be sent.
    local gone_already = head[H_SECRETS] == SECRETS_ERASED
    head[H_SECRETS] = SECRETS_ALL
    if gone_already or not still_needed then
      erase_secrets(key, head)
      release_files(head)
    elseif head[H_SETTLED] > 0 then
      call('RPUSH', P .. 'aging:secret', stamp(notification, head))
    end
    wind_up(records[1])
  end
  call('HSET', key, 'h', pack(head))
  return true
end

for _, digest in ipairs(with_chosen_addresses(tenant, input.digests)) do anonymise_suppression(digest) end
local done = 0
for _, notification in ipairs(input.notifications) do
  if is_spent() then break end
  local head = load_head(notification)
  if head and head[H_TENANT] == tenant and not erase_from(notification, head) then break end
  done = done + 1
end
flush()
return answer({ done, erased, closed })
