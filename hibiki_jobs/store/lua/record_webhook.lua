#!lua flags=allow-oom
-- Nothing is due if the job was deleted, or if another process has settled its webhook.
if call('ZREM', key('webhooks'), args.id) == 1 then
  call('HSET', key('job', args.id), 'webhook', args.webhook)
  if args.retry_in then call('ZADD', key('webhooks'), now + args.retry_in, args.id) end
end
return reply()
