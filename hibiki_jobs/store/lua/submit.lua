#!lua flags=allow-oom
local job = args.state
local input = job.objects[1]
local earlier = load_state('job', job.id)
local refusal

if args.idempotency and not earlier then
  refusal, earlier = refuse_if_reused(job.app, args.idempotency)
  if refusal then return refusal end
  job.idempotency = key('idempotency', job.app, args.idempotency.key)
  job.fingerprint = args.idempotency.fingerprint
end
if args.attachment and not earlier then
  job.attachment = key('attachment', job.app, args.attachment.fingerprint)
  local id = call('GET', job.attachment)
  earlier = id and load_state('job', id)
  if earlier then call('ZADD', key('awaited'), 'GT', now + args.attachment.seconds, id) end
end
if earlier then
  if earlier.objects[1] ~= input then throw_away({ input }) end
  return reply(view(earlier))
end

local upload = args.upload_id and call('GET', key('upload', job.app, args.upload_id))
if args.upload_id and not upload then return refuse('upload_not_found', args.upload_id) end
refusal = refuse_if_full(job.app, args.limit)
if refusal then return refusal end
if call('ZREM', key('reserved'), input) == 0 then
  -- Writing it took so long that the sweeper may have deleted it, before or after.
  throw_away({ input })
  return refuse('store_unavailable', 'The audio was no longer reserved. Send it again.')
end

if upload then
  call('DEL', key('upload', job.app, args.upload_id))
  -- It stays reserved as well, to be deleted once more when its URL can no longer write it.
  call('ZADD', key('garbage'), now, upload)
end
if job.idempotency then call('SET', job.idempotency, job.id) end
if job.attachment then
  call('SET', job.attachment, job.id)
  call('ZADD', key('awaited'), now + args.attachment.seconds, job.id)
end

job.sequence = call('HINCRBY', key('totals'), 'submitted', 1)
job.created_at, job.attempts, job.deaths = now, 0, 0
call('HSET', key('job', job.id), 'submission', args.submission)
if args.webhook then call('HSET', key('job', job.id), 'webhook', args.webhook) end
call('ZADD', key('jobs', 'all', job.app), job.sequence, job.id)
move(job, 'queued')
count_usage(job.app, 'jobs', 1)
return reply(view(job))
