#!lua flags=allow-oom
-- Chooses which of a worker's long jobs give way. Their slots are free at once: they start no more
-- pieces, and go back to the queue when those in flight are stored.
local worker = load_state('worker', args.worker)
if not worker then return reply({}) end
local leaving_key = key('leaving', worker.id)

-- A process of 0.1.0 that took a job from this worker left it here.
for _, id in ipairs(call('SMEMBERS', leaving_key)) do
  if call('HEXISTS', key('held', worker.id), id) == 0 then call('SREM', leaving_key, id) end
end

local function ms_left(job)
  return job.audio_ms * (1 - (job.progress or 0))
end

local staying, leaving, leaving_by_app, holds_a_suspect = {}, {}, {}, false
local function give_way(job)
  table.insert(leaving, job.token)
  leaving_by_app[job.app] = (leaving_by_app[job.app] or 0) + 1
  if call('SADD', leaving_key, job.id) == 1 then
    job.gave_way = true
    save(job)
  end
end

local held = call('HGETALL', key('held', worker.id))
for i = 1, #held, 2 do
  holds_a_suspect = holds_a_suspect or held[i + 1] == 'alone'
  if held[i + 1] == 'long' then
    local job = load_state('job', held[i])
    local is_leaving = call('SISMEMBER', leaving_key, job.id) == 1
    if is_leaving then give_way(job) else table.insert(staying, job) end
  end
end
if holds_a_suspect then
  for _, job in ipairs(staying) do give_way(job) end
  return reply(leaving)
end

local function running(app)
  return call('ZCARD', key('jobs', 'processing', app)) - (leaving_by_app[app] or 0)
end

-- The longest job of the app that runs the most. One that gave way before must get further first.
local function greediest()
  local best
  for _, job in ipairs(staying) do
    local had_a_turn = not job.gave_way or job.progress > (job.progress_at_claim or 0)
    if had_a_turn and ms_left(job) > args.short_seconds * 1000 then
      local lead = best and running(job.app) - running(best.app)
      if not best or lead > 0 or (lead == 0 and ms_left(job) > ms_left(best)) then best = job end
    end
  end
  return best
end

-- A swap must even the apps out, or let a much shorter job pass, or it would be swapped back.
local function should_pass(waiting, job)
  local lead = running(job.app) - running(waiting.app)
  return lead > 1 or (lead == 1 and 2 * ms_left(waiting) < ms_left(job))
end

local job = worker.state == 'ready' and greediest()
if not job or #leaving >= math.ceil(worker.max_jobs / 4) then return reply(leaving) end
for lane, open in pairs((room_of(worker))) do
  for waiting in heads_of(lane, args.disk.capacity) do
    local lacks_disk = #leaving == 0 and not fits(waiting, args.disk.free)
    local nobody_comes = not least_busy(lane) or now - waiting.ready_at > args.patience
    if (lacks_disk or not open) and nobody_comes and should_pass(waiting, job) then
      give_way(job)
      advertise(worker)
      -- The slot is for this app, whoever's turn it was.
      call('ZADD', key('turns', lane), 'XX', 0, waiting.app)
      return reply(leaving)
    end
  end
end
return reply(leaving)
