#!lua flags=allow-oom
for _, object in ipairs(args.keys) do call('ZADD', key('reserved'), now + args.seconds, object) end
return reply()
