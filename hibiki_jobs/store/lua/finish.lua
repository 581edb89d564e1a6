#!lua flags=allow-oom
local job = load_state('job', args.id)
local holder = job and job.token == args.token
-- The worker did not hear the first answer.
if holder and job.finished then return reply(true) end

local accepted = holder and job.status == 'processing'
for _, object in ipairs(args.keys) do
  -- Without its reservation, the sweeper may have deleted it.
  accepted = accepted and call('ZREM', key('reserved'), object) == 1
end
if not accepted then
  throw_away(args.keys)
  return reply(false)
end

for _, object in ipairs(args.keys) do table.insert(job.objects, object) end
if args.status == 'succeeded' then
  job.progress = 1
  count_usage(job.app, 'job_seconds', cjson.decode(args.outcome).output.source_duration)
end
job.finished = true
conclude(job, args.status, args.outcome)
return reply(true)
