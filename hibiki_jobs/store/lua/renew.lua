#!lua flags=allow-oom
local worker = args.worker
local known = load_state('worker', worker.id)
worker.started_at, worker.last_seen = known and known.started_at or now, now
apply_drain(worker)
save_worker(worker)
call('HSET', key('worker', worker.id), 'info', args.info)
call('ZADD', key('leases'), now + args.lease, worker.id)
call('ZREM', key('dead'), worker.id)
if not known and #worker.routes > 0 then
  call('HSET', key('models'), worker.model, args.model)
  for lane in pairs((room_of(worker))) do call('HSET', key('lane_models'), lane, worker.model) end
end

local lost, reported = {}, {}
for token, report in pairs(args.reports) do
  local job = claimed_job(report.id, token)
  if not job then
    table.insert(lost, token)
  else
    reported[job.id] = true
    for _, change in ipairs(report.words) do call('RPUSH', key('words', job.id), change) end
    if #report.words > 0 or report.progress ~= job.progress then
      note_progress(job, report.progress)
    end
  end
end
for _, id in ipairs(call('HKEYS', key('held', worker.id))) do
  if not reported[id] then requeue(load_state('job', id), false) end
end
return reply({ lost, worker.drained })
