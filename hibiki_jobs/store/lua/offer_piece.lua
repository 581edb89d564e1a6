#!lua flags=allow-oom
local share = load_json(key('shared', args.id), args.name)
-- The worker did not hear the first answer.
if share and share.source == args.key then return reply() end

local job = claimed_job(args.id, args.token)
local is_done = args.standby and call('HEXISTS', key('stored', args.id), args.name) == 1
if job and not share and not is_done and adopt_piece(job, args.key) then
  share = { source = args.key, offered_at = now, failures = 0, standby = args.standby }
  local record = args.standby and save_share or put_on_offer
  record(job.id, args.name, share)
else
  throw_away({ args.key })
end
return reply()
