#!lua flags=allow-oom
local worker = load_state('worker', args.worker)
if not worker or worker.state == 'dead' or worker.state == 'unhealthy' then return reply() end
local is_idle = args.idle_rows > 0 and is_open(worker)
local has_room = call('HLEN', key('helping', worker.id)) < args.max_rows

local function first_offer(id, earliest, latest)
  return call('ZRANGE', key('offers', id), earliest, latest, 'BYSCORE', 'LIMIT', 0, 1)[1]
end

-- However busy, a job's own worker takes the pieces that nobody else may, or will.
local function unwanted_offer(id)
  if not has_room or call('HEXISTS', key('held', worker.id), id) == 0 then return end
  local overdue = first_offer(id, 0, now - args.patience)
  return first_offer(id, SUSPECT, SUSPECT)
    or (overdue and pieces_with_others(id, worker.id) == 0 and overdue)
end

for _, id in ipairs(call('ZRANGE', key('sharing', worker.model), 0, -1)) do
  local name = (is_idle and first_offer(id, 0, SUSPECT - 1)) or unwanted_offer(id)
  if name then
    local share = load_json(key('shared', id), name)
    share.worker, share.token = worker.id, args.token
    save_share(id, name, share)
    call('HSET', key('helping', worker.id), args.token, cjson.encode({ job = id, name = name }))
    -- Jobs take turns.
    call('ZADD', key('sharing', worker.model), now, id)
    take_off_offer(id, name)
    call('ZADD', key('helpers', worker.model), is_idle and args.idle_rows - 1 or 0, worker.id)
    advertise(worker)
    return reply({ id, name, share.source })
  end
end
return reply()
