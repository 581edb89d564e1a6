#!lua flags=allow-oom
local worker = load_state('worker', args.worker)
if not worker then return reply() end

if args.drained then
  local alive = has_lease(worker.id)
  call('ZADD', drains_near(worker), alive and now or worker.last_seen, worker.id)
  if worker.state == 'ready' then worker.state = 'draining' end
else
  -- It stays 'draining' until it reports again, since it may also have been told to stop.
  call('ZREM', drains_near(worker), drain_holder(worker) or worker.id)
end
worker.drained = args.drained
save_worker(worker)
if has_lease(worker.id) then to_wake[worker.id] = true end
return reply()
