#!lua flags=allow-oom
return reply(views(call('SPOP', key('doubted'), args.limit)))
