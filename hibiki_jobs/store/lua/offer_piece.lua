#!lua flags=allow-oom
local share = load_json(key('shared', args.id), args.name)
-- The worker did not hear the first answer.
if share and share.source == args.key then return reply() end

local job = claimed_job(args.id, args.token)
local is_stored = call('HEXISTS', key('stored', args.id), args.name) == 1
if not job or share or is_stored or not adopt_piece(job, args.key) then
  throw_away({ args.key })
  return reply()
end

share = { source = args.key, offered_at = now, failures = 0, standby = args.standby }
if share.standby then
  save_share(job.id, args.name, share)
else
  put_on_offer(job.id, args.name, share)
end
return reply()
