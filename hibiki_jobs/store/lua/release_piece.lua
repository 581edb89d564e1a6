#!lua flags=allow-oom
local held = load_json(key('helping', args.worker), args.token)
if not held then return reply() end

local failed = args.reason ~= 'blameless'
if failed and call('HEXISTS', key('held', args.worker), held.job) == 1 then
  -- Nobody is left to try it, so the job's next attempt cuts it afresh.
  unshare(held.job, held.name)
  local company = call('HLEN', key('held', args.worker)) - 1
  requeue(load_state('job', held.job), args.reason == 'crashed', company)
else
  return_piece(args.worker, args.token, failed)
end
return reply()
