#!lua flags=allow-oom
local job = load_state('job', args.id)
if job and not job.completed_at then
  fail(job, 'input_missing', 'The recording is no longer in storage. Send it again.')
end
return reply()
