#!lua flags=allow-oom
local job = own_job(args.app, args.id)
if job and not job.completed_at then conclude(job, 'canceled') end
return reply(job and view(job))
