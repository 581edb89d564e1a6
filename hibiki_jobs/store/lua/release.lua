#!lua flags=allow-oom
local job = claimed_job(args.id, args.token)
if job then
  job.scratch_bytes = math.max(job.scratch_bytes or 0, args.scratch_bytes or 0)
  requeue(job, args.reason == 'crashed', call('HLEN', key('held', job.worker)) - 1)
  -- The worker may be looking in the wrong place, so the API's sweeper looks too.
  if args.reason == 'input_missing' then call('SADD', key('doubted'), job.id) end
end
return reply()
