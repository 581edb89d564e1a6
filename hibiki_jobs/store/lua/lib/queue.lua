-- No step here looks at more than the heads and sizes of queues, however long they are.
--
--   queue:LANE:APP   sorted set: job -> rank
--   turns:LANE       sorted set: app with jobs there -> when it was last served
--   lanes            set of the lanes that have jobs
--   waiting:LANE     sorted set: job -> when it was accepted

local LOOKAHEAD = 32

local function rank_of(job)
  return job.sequence - job.priority * 2 ^ 40
end

local function enqueue(job)
  local lane = lane_of(job.route, job.length)
  job.ready_at = now
  call('ZADD', key('queue', lane, job.app), rank_of(job), job.id)
  call('ZADD', key('turns', lane), 'NX', call('HGET', key('last_turn'), job.app) or 0, job.app)
  call('SADD', key('lanes'), lane)
  call('ZADD', key('waiting', lane), job.created_at, job.id)
  call('HINCRBY', key('waiting_audio_ms'), lane, job.audio_ms)

  local worker = least_busy(lane)
  if worker then to_wake[worker] = true end
end

local function dequeue(job)
  local lane = lane_of(job.route, job.length)
  local queue = key('queue', lane, job.app)
  call('ZREM', queue, job.id)
  if call('EXISTS', queue) == 0 then call('ZREM', key('turns', lane), job.app) end
  if call('EXISTS', key('turns', lane)) == 0 then call('SREM', key('lanes'), lane) end
  call('ZREM', key('waiting', lane), job.id)
  call('HINCRBY', key('waiting_audio_ms'), lane, 0 - job.audio_ms)
end

local function fits(job, bytes)
  return (job.scratch_bytes or 0) <= bytes
end

-- Iterates over each app's next job in the lane, with the app's turn, in the order of their turns.
-- It passes over a few that a disk of this size could never hold.
local function heads_of(lane, disk_bytes)
  local apps, i = call('ZRANGE', key('turns', lane), 0, LOOKAHEAD - 1, 'WITHSCORES'), -1
  return function()
    while i + 2 < #apps do
      i = i + 2
      for _, id in ipairs(call('ZRANGE', key('queue', lane, apps[i]), 0, LOOKAHEAD - 1)) do
        local job = load_state('job', id)
        if fits(job, disk_bytes) then return job, tonumber(apps[i + 1]) end
      end
    end
  end
end

-- Where the job stands among those that wait for the same model, if no others arrive.
local function position_of(job)
  local model = call('HGET', key('lane_models'), lane_of(job.route, job.length))
  local position, waiting, turns = 0, {}, {}
  for _, lane in ipairs(call('SMEMBERS', key('lanes'))) do
    if call('HGET', key('lane_models'), lane) == model then
      local apps = call('ZRANGE', key('turns', lane), 0, -1, 'WITHSCORES')
      for i = 1, #apps, 2 do
        local app, queue = apps[i], key('queue', lane, apps[i])
        turns[app] = tonumber(apps[i + 1])
        if app == job.app then
          position = position + call('ZCOUNT', queue, '-inf', rank_of(job))
        else
          waiting[app] = (waiting[app] or 0) + call('ZCARD', queue)
        end
      end
    end
  end

  local rounds, own_turn = position, turns[job.app]
  for app, count in pairs(waiting) do
    local goes_first = turns[app] < own_turn or (turns[app] == own_turn and app < job.app)
    position = position + math.min(count, goes_first and rounds or rounds - 1)
  end
  return position
end

