#!lua flags=allow-oom
-- Only the first few of each app's queue are looked at. Jobs of a higher priority may have pushed
-- running downloads past those, so the caller also says how many it has of each app.
local lane, due_jobs = lane_of(args.route, 'short'), {}
for _, app in ipairs(call('ZRANGE', key('turns', lane), 0, -1)) do
  local room = args.each_app - (args.running[app] or 0)
  for place, id in ipairs(call('ZRANGE', key('queue', lane, app), 0, args.each_app - 1)) do
    local job = load_state('job', id)
    if room > 0 and (not job.download or job.download.due_at <= now) then
      room = room - 1
      table.insert(due_jobs, { place = place, job = job })
    end
  end
end

-- Every app's first download goes before any app's second.
table.sort(due_jobs, function(a, b)
  if a.place ~= b.place then return a.place < b.place end
  return a.job.sequence < b.job.sequence
end)

local taken = {}
for i = 1, math.min(#due_jobs, args.limit) do
  local job = due_jobs[i].job
  local tries = job.download and job.download.tries or 0
  job.download = { token = args.token, due_at = now + args.seconds, tries = tries + 1 }
  save(job)
  taken[i] = { view(job), job.download.tries }
end
return reply(taken)
