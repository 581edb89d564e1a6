#!lua flags=allow-oom
local job = own_job(args.app, args.id)
if job then erase(job) end
return reply(job and job.objects)
