#!lua flags=no-writes
local queues = {}
for _, app in ipairs(args.apps) do
  local queued = key('jobs', 'queued', app)
  local oldest = call('ZRANGE', queued, 0, 0)[1]
  local processing = call('ZCARD', key('jobs', 'processing', app))
  if oldest or processing > 0 then
    local age = oldest and now - load_state('job', oldest).created_at or 0
    table.insert(queues, { app, call('ZCARD', queued), processing, age * 1000 })
  end
end
return reply(queues)
