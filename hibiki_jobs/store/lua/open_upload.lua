#!lua flags=allow-oom
call('SET', key('upload', args.app, args.id), args.key, 'PX', math.ceil(args.seconds * 1000))
call('ZADD', key('reserved'), now + args.reserved_seconds, args.key)
return reply()
