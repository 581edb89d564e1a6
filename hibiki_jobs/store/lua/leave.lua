#!lua flags=allow-oom
local worker = load_state('worker', args.worker)
if worker then
  retire(worker, args.crashed)
  if not args.crashed then forget_worker(worker.id) end
end
return reply()
