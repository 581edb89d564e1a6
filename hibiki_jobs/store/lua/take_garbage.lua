#!lua flags=allow-oom
throw_away(due('reserved', args.limit))
local objects = due('garbage', args.limit)
for _, object in ipairs(objects) do call('ZADD', key('garbage'), now + args.seconds, object) end
return reply(objects)
