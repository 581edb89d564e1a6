#!lua flags=allow-oom
local worker = load_state('worker', args.worker)
if not worker then return reply() end
local room, load = room_of(worker)

-- Apps take turns. Priority and age only order an app's own jobs.
local function comes_before(a, b)
  if a.turn ~= b.turn then return a.turn < b.turn end
  if a.job.app ~= b.job.app then return a.job.app < b.job.app end
  return rank_of(a.job) < rank_of(b.job)
end

-- The first app's next job that the disk has room for now. One that must wait for room holds up
-- the lane, or smaller ones would starve it, but not while its app has other jobs running.
local function head_of(lane)
  for job, turn in heads_of(lane, args.disk.capacity) do
    if fits(job, args.disk.free) then return { job = job, turn = turn } end
    if call('EXISTS', key('jobs', 'processing', job.app)) == 0 then return end
  end
end

local best
for lane, open in pairs(room) do
  local head = open and head_of(lane)
  if head then
    local other, other_load = least_busy(lane)
    -- A less busy worker goes first, but not for long: it may be frozen.
    if other and other_load < load and now - head.job.ready_at < args.patience then
      to_wake[other] = true
    elseif not best or comes_before(head, best) then
      best = head
    end
  end
end
if not best then return reply() end

local job = best.job
local turn = call('HINCRBY', key('totals'), 'claimed', 1)
call('HSET', key('last_turn'), job.app, turn)
for lane in pairs(room) do call('ZADD', key('turns', lane), 'XX', turn, job.app) end

local alone = job.deaths >= DEATHS_BEFORE_RUNNING_ALONE
job.worker, job.token, job.model = worker.id, args.token, worker.model
job.attempts, job.started_at, job.claimed_at = job.attempts + 1, job.started_at or now, now
job.queue_seconds = (job.queue_seconds or 0) + now - job.ready_at
if job.pieces_model and job.pieces_model ~= worker.model then
  -- A translation is one model's work.
  drop_pieces(job.id)
  job.pieces_model, job.progress, job.progress_at_death = nil, 0, nil
elseif job.pieces_model then
  offer_standbys(job)
end
job.progress = job.progress or 0
job.progress_at_claim = job.progress
move(job, 'processing')
call('HSET', key('held', worker.id), job.id, alone and 'alone' or job.length)
advertise(worker)

-- A burst of jobs may all have woken this worker, which could now be full: pass the word on.
local lane = lane_of(job.route, job.length)
local other = call('EXISTS', key('turns', lane)) == 1 and least_busy(lane)
if other and other ~= worker.id then to_wake[other] = true end
return reply({ view(job), alone, job.length == 'long', job.pieces_model ~= nil })
