#!lua flags=allow-oom
-- Put off canceling the app's abandoned jobs that a file now on its way may be a repeat of.
-- A job that someone still waits for is due later than these, since its waiter keeps renewing it.
for _, id in ipairs(call('ZRANGE', key('awaited'), '-inf', now + args.seconds / 2, 'BYSCORE')) do
  if own_job(args.app, id) then
    local size = cjson.decode(call('HGET', key('job', id), 'submission')).input.bytes
    if args.smallest <= size and size <= args.largest then
      call('ZADD', key('awaited'), now + args.seconds, id)
    end
  end
end
return reply()
