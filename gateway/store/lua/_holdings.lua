-- What each tenant holds that cannot be dropped early, in bytes, roughly. Whatever is charged remembers how much, so
-- that the same is given back.
local holdings, file_uses = {}, {}

local function weigh(deliveries, content_bytes)
  local bytes = NOTIFICATION_BYTES + content_bytes
  for _, d in ipairs(deliveries) do bytes = bytes + DELIVERY_BYTES + #d[D_TARGET] end
  return bytes
end

-- The head must be saved afterwards.
local function recharge(head)
  local due = head[H_OPEN] + head[H_FAILED] > 0 and head[H_BYTES] or 0
  if due == head[H_CHARGED] then return end
  add(holdings, head[H_TENANT], due - head[H_CHARGED])
  head[H_CHARGED] = due
end

-- A tenant is charged for an attachment once, however many of its notifications have it.
local function use_files(head, step)
  for _, blob in ipairs(head[H_FILES]) do
    file_uses[blob] = file_uses[blob] or {}
    add(file_uses[blob], head[H_TENANT], step)
  end
end

-- Members that come to nothing are removed.
local function add_to_scores(key, amounts)
  local members, kept, gone = {}, {}, {}
  for member, amount in pairs(amounts) do
    if amount ~= 0 then members[#members + 1] = member end
  end
  for position, score in ipairs(fetch_each(members, 'ZMSCORE', key)) do
    local member = members[position]
    local total = (score or 0) + amounts[member]
    if total > 0 then kept[#kept + 1], kept[#kept + 2] = total, member else gone[#gone + 1] = member end
  end
  call_with('ZADD', key, kept)
  call_with('ZREM', key, gone)
end

-- Before the totals are flushed, which deletes a blob with its last reference.
local function flush_file_uses()
  for blob, uses in pairs(file_uses) do
    local key = P .. 'blob:' .. blob
    for tenant, step in pairs(uses) do
      local count = call('HINCRBY', key, 'of:' .. tenant, step)
      if count <= 0 then call('HDEL', key, 'of:' .. tenant) end
      if (count > 0) ~= (count - step > 0) then
        add(holdings, tenant, (count > 0 and 1 or -1) * call('HSTRLEN', key, 'content'))
      end
    end
  end
  file_uses = {}
end

local function flush_holdings()
  if next(file_uses) then flush_file_uses() end
  if not next(holdings) then return end
  add_to_scores(P .. HOLDINGS, holdings)
  holdings = {}
end
