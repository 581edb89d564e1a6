#!lua flags=allow-oom
-- Answers whether the download was still the caller's.
local job = load_state('job', args.id)
if not (job and job.status == 'queued' and job.download and job.download.token == args.token) then
  return reply(false)
end

if args.error then
  fail(job, args.error.code, args.error.message)
elseif args.state then
  -- Without its reservation, the sweeper may have deleted the audio.
  if call('ZREM', key('reserved'), args.state.objects[1]) == 0 then return reply(false) end
  dequeue(job)
  job.download, job.queue_seconds = nil, now - job.created_at
  for name, value in pairs(args.state) do job[name] = value end
  call('HSET', key('job', job.id), 'submission', args.submission)
  enqueue(job)
  save(job)
else
  job.download.due_at, job.download.tries = now + args.due_in, args.tries
  save(job)
end
return reply(true)
