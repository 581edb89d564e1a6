-- What each app has used. It is kept apart from the jobs, and outlives them.
--
--   usage:APP   hash: 'DAY:COUNTER' -> amount, where DAY counts UTC days from 1970
--   apps        set of every app that has used anything

local function count_usage(app, counter, amount)
  call('SADD', key('apps'), app)
  call('HINCRBYFLOAT', key('usage', app), math.floor(now / 86400) .. ':' .. counter, amount)
end

