#!lua flags=allow-oom
local SAMPLE = 4

-- A gap between sweeps means that Redis was out of reach, so nobody could renew anything.
-- Everyone then gets a whole lease to come back.
local sweeps = key('sweeps')
if now - (call('HGET', sweeps, 'last') or 0) > args.lease / 2 then
  call('HSET', sweeps, 'unbroken_since', now)
end
call('HSET', sweeps, 'last', now)

local orphaned = {}
if now - call('HGET', sweeps, 'unbroken_since') >= args.lease then
  for _, id in ipairs(due('leases', args.limit)) do
    for _, job in ipairs(retire(load_state('worker', id), true)) do table.insert(orphaned, job) end
  end
  for _, id in ipairs(due('awaited', args.limit)) do conclude(load_state('job', id), 'canceled') end
end

-- A process of 0.1.0 ends jobs and retires workers without a thought for their pieces. Every
-- process sweeps, so each need only look at a few.
for _, id in ipairs(call('HRANDFIELD', key('pieced'), SAMPLE)) do
  local job = load_state('job', id)
  if not job or job.completed_at then drop_pieces(id) end
end
for _, model in ipairs(call('HKEYS', key('models'))) do
  for _, id in ipairs(call('ZRANDMEMBER', key('helpers', model), SAMPLE)) do
    if not call('ZSCORE', key('leases'), id) then stop_helping(id, model, true) end
  end
end

local long_dead = call('ZRANGE', key('dead'), '-inf', now - args.listed_seconds, 'BYSCORE')
for _, id in ipairs(long_dead) do forget_worker(id) end

local expired = due('expiries', args.limit)
for _, id in ipairs(expired) do erase(load_state('job', id)) end

-- An erased job's text stays in Redis's log until that is rewritten.
local erased = call('HGET', key('totals'), 'erased')
local rewrite = erased ~= call('HGET', sweeps, 'erased_at_rewrite')
  and now - (call('HGET', sweeps, 'last_rewrite') or 0) >= args.rewrite_seconds
if rewrite then call('HSET', sweeps, 'erased_at_rewrite', erased, 'last_rewrite', now) end
return reply({ #expired == args.limit, orphaned, rewrite })
