#!lua flags=no-writes
local workers = {}
for _, index in ipairs({ 'leases', 'dead' }) do
  for _, id in ipairs(call('ZRANGE', key(index), 0, -1)) do
    local worker = load_state('worker', id)
    local lease = tonumber(call('ZSCORE', key('leases'), id)) or 0
    local seen = {
      state = lease > now and worker.state or 'dead',
      jobs = call('HLEN', key('held', id)),
      drained = worker.drained,
      started_at = worker.started_at,
      last_seen = worker.last_seen,
    }
    table.insert(workers, { call('HGET', key('worker', id), 'info'), cjson.encode(seen) })
  end
end
return reply(workers)
