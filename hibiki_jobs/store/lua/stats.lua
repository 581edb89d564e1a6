#!lua flags=no-writes
local lanes = {}
for _, lane in ipairs(call('SMEMBERS', key('lanes'))) do
  local oldest = call('ZRANGE', key('waiting', lane), 0, 0, 'WITHSCORES')
  table.insert(lanes, {
    load_state('job', oldest[1]).route,
    call('ZCARD', key('waiting', lane)),
    tonumber(call('HGET', key('waiting_audio_ms'), lane)),
    (now - oldest[2]) * 1000,
  })
end
return reply({ lanes, tonumber(call('HGET', key('totals'), 'processing')) or 0 })
