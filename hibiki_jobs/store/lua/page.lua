#!lua flags=no-writes
-- Looks at the newest `reach` jobs below the cursor, among all the apps, and keeps up to `limit`.

-- How many of a list's jobs were created before this time, or at it too.
local function count_until(list, time, inclusive)
  local low, high = 0, call('ZCARD', list)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local created = load_state('job', call('ZRANGE', list, middle, middle)[1]).created_at
    if created < time or (inclusive and created == time) then low = middle + 1 else high = middle end
  end
  return low
end

local function holds_fragments(id)
  for _, fragment in ipairs(args.fragments) do
    if not call('HGET', key('job', id), 'submission'):find(fragment, 1, true) then return false end
  end
  return true
end

local candidates = {}
for _, app in ipairs(args.apps) do
  local list = key('jobs', args.status or 'all', app)
  local stop = call('ZCOUNT', list, '-inf', args.cursor and args.cursor - 1 or '+inf')
  if args.before then stop = math.min(stop, count_until(list, args.before, false)) end
  local start = args.after and count_until(list, args.after, true) or 0
  -- One more than can be used, which shows whether there is another page.
  start = math.max(start, stop - args.reach - 1)
  local found = start < stop and call('ZRANGE', list, start, stop - 1, 'WITHSCORES') or {}
  for i = 1, #found, 2 do
    table.insert(candidates, { id = found[i], sequence = tonumber(found[i + 1]) })
  end
end
table.sort(candidates, function(a, b) return a.sequence > b.sequence end)

local ids = {}
for i, candidate in ipairs(candidates) do
  if i > args.reach or #ids == args.limit then
    return reply({ views(ids), candidates[i - 1].sequence })
  end
  if holds_fragments(candidate.id) then table.insert(ids, candidate.id) end
end
return reply({ views(ids), false })
