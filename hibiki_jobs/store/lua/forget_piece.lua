#!lua flags=allow-oom
local job = claimed_job(args.id, args.token)
if not job then return reply() end
local names = args.name and { args.name } or call('HKEYS', key('stored', job.id))
for _, name in ipairs(names) do
  throw_away({ call('HGET', key('stored', job.id), name) or nil })
  call('HDEL', key('stored', job.id), name)
end
return reply()
