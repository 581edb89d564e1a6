#!lua flags=allow-oom
call('ZADD', key('awaited'), 'XX', 'GT', now + args.seconds, args.id)
return reply()
