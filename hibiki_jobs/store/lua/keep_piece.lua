#!lua flags=allow-oom
local stored = call('HGET', key('stored', args.id), args.name)
-- The worker did not hear the first answer.
if stored == args.key then return reply(true) end

local job, share = load_state('job', args.id), load_json(key('shared', args.id), args.name)
local is_helper = job and not job.completed_at and share and share.token == args.token
local holds_it = is_helper or claimed_job(args.id, args.token)
if stored or not holds_it or not adopt_piece(job, args.key) then
  throw_away({ args.key })
  return reply(false)
end
call('HSET', key('stored', job.id), args.name, args.key)
unshare(job.id, args.name)
return reply(true)
