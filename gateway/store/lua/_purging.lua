-- uses lifecycle
-- Removing settled notifications.

-- A provider's id leads to the delivery for as long as that is kept. It is written as providers/adapters.py does.
local function forget_reference(r)
  local attempt = r.d[D_AWAITS_RECEIPT] and r.d[D_ATTEMPTS][#r.d[D_ATTEMPTS]]
  if not attempt then return end
  local provider = provider_of(r.d[D_DESTINATION])
  local named = provider == r.d[D_CHANNEL] and '' or provider .. ':'
  call('DEL', P .. 'reference:' .. named .. attempt[A_ADAPTER] .. ':' .. attempt[A_PROVIDER_ID])
end

local function purge(notification, head)
  for _, r in ipairs(load_range(notification, head)) do
    if r.d[D_STATUS] == 'standby' then untime_fallback(r) else set_listed(r, false) end
    unlist_under_people(r)
    forget_reference(r)
    if head[H_SECRETS] ~= SECRETS_NONE then call('ZREM', P .. 'aging:dead-letters', r.id) end
  end
  release_files(head)
  count_shared_blobs(head, -1)
  add(holdings, head[H_TENANT], -head[H_CHARGED])
  call('DEL', P .. 'n:' .. notification)
end

-- Apply `action` to at most `most` notifications that settled by `latest`. Returns how many entries it took.
local function take_settled(name, latest, most, action)
  local key, taken, put_back = P .. 'aging:' .. name, 0, 0
  for _, entry in ipairs(call('LRANGE', key, 0, most - 1)) do
    local notification, at = string.match(entry, '^(.*):(%d+)$')
    if tonumber(at) > latest or is_spent() then break end
    taken = taken + 1
    local head, is_left_alone = load_head(notification)
    if head then
      if stamp(notification, head) == entry then action(notification, head) end
    elseif is_left_alone then
      call('RPUSH', key, entry) -- left to a process of another release
      put_back = put_back + 1
    end
  end
  if taken > 0 then call('LTRIM', key, taken, -1) end
  return taken - put_back
end
