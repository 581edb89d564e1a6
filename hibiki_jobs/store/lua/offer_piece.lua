#!lua flags=allow-oom
local share = load_json(key('shared', args.id), args.name)
-- The worker did not hear the first answer.
if share and share.source == args.key then return reply() end

local job = claimed_job(args.id, args.token)
if job and not share and adopt_piece(job, args.key) then
  put_on_offer(job.id, args.name, { source = args.key, offered_at = now, failures = 0 })
else
  throw_away({ args.key })
end
return reply()
