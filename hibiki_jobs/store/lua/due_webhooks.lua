#!lua flags=allow-oom
-- A webhook that comes due joins its app's line, so that one app's backlog hides no other's.
--
--   webhook_line:APP   list: jobs whose webhooks wait for a sender
--   webhook_apps       set: the apps that have a line

local LINED_UP_AT_ONCE = 1000

for _, id in ipairs(due('webhooks', LINED_UP_AT_ONCE)) do
  local job = load_state('job', id)
  call('ZREM', key('webhooks'), id)
  if job then
    call('RPUSH', key('webhook_line', job.app), id)
    call('SADD', key('webhook_apps'), job.app)
  end
end

-- Apps take turns, and each gets another place only while it has fewer than are free.
local taken, free = {}, args.free
local apps = call('SMEMBERS', key('webhook_apps'))
while #apps > 0 do
  local again = {}
  for _, app in ipairs(apps) do
    local line, sending = key('webhook_line', app), args.sending[app] or 0
    if sending < free then
      local id = call('LPOP', line)
      if id and call('EXISTS', key('job', id)) == 1 then
        call('ZADD', key('webhooks'), now + args.seconds, id)
        table.insert(taken, id)
        args.sending[app], free = sending + 1, free - 1
      end
      if call('EXISTS', line) == 1 then
        table.insert(again, app)
      else
        call('SREM', key('webhook_apps'), app)
      end
    end
  end
  apps = again
end
return reply(views(taken))
