#!lua flags=no-writes
-- uses roster rates view
-- For each id: that delivery, or all of that notification's.
local views = {}
for _, id in ipairs(input) do
  local single = load(id)
  local head = not single and load_head(id)
  for _, r in ipairs(head and load_range(id, head) or { single }) do
    if is_shown(r) then views[#views + 1] = view(r) end
  end
end
return answer(views)
