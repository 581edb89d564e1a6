-- A job's life. Only `state` is read here: the other fields are JSON that Python wrote.
--
--   job:ID             hash: `submission`, `state`, `outcome` and `webhook`
--   jobs:STATUS:APP    sorted set: job -> sequence number; STATUS may be 'all'
--   words:ID           list: the log of the words so far
--   expiries, webhooks, awaited   sorted sets: job -> when it is erased, announced or abandoned

local DEATHS_BEFORE_RUNNING_ALONE = 2
local PROGRESS_THAT_CLEARS_DEATHS = 0.1
local WORDS_LINGER_SECONDS = 60

local function own_job(app, id)
  local job = load_state('job', id)
  return job and job.app == app and job
end

local function claimed_job(id, token)
  local job = load_state('job', id)
  return job and job.status == 'processing' and job.token == token and job
end

local function view(job)
  local parts = call('HMGET', key('job', job.id), 'submission', 'state', 'outcome', 'webhook')
  parts[5] = job.status == 'queued' and position_of(job)
  return parts
end

local function views(ids)
  local found = {}
  for _, id in ipairs(ids) do
    local job = load_state('job', id)
    if job then table.insert(found, view(job)) end
  end
  return found
end

local function save(job)
  call('HSET', key('job', job.id), 'state', cjson.encode(job))
  announce(job.id)
end

-- Take the job out of everything that lists it under its present status.
local function unlist(job)
  call('ZREM', key('jobs', job.status, job.app), job.id)
  if job.status == 'queued' then
    dequeue(job)
  elseif job.status == 'processing' then
    call('HDEL', key('held', job.worker), job.id)
    call('SREM', key('leaving', job.worker), job.id)
    call('HINCRBY', key('totals'), 'processing', -1)
    advertise(load_state('worker', job.worker))
  end
end

local function move(job, status)
  if job.status then unlist(job) end
  job.status = status
  call('ZADD', key('jobs', status, job.app), job.sequence, job.id)
  if status == 'queued' then enqueue(job) end
  if status == 'processing' then call('HINCRBY', key('totals'), 'processing', 1) end
  save(job)
end

local function conclude(job, status, outcome)
  job.completed_at, job.expires_at = now, now + job.retention
  move(job, status)
  if outcome then call('HSET', key('job', job.id), 'outcome', outcome) end
  call('ZADD', key('expiries'), job.expires_at, job.id)
  drop_pieces(job.id)
  call('EXPIRE', key('words', job.id), status == 'succeeded' and WORDS_LINGER_SECONDS or 0)
  if job.attachment then
    call('DEL', job.attachment)
    call('ZREM', key('awaited'), job.id)
  end
  if call('HEXISTS', key('job', job.id), 'webhook') == 1 then
    call('ZADD', key('webhooks'), now, job.id)
    announce('webhooks')
  end
end

local function fail(job, code, message)
  conclude(job, 'failed', cjson.encode({ error = { code = code, message = message } }))
end

local function erase(job)
  if not job.completed_at then conclude(job, 'canceled') end
  unlist(job)
  call('ZREM', key('jobs', 'all', job.app), job.id)
  call('ZREM', key('expiries'), job.id)
  call('ZREM', key('webhooks'), job.id)
  call('DEL', key('job', job.id), key('words', job.id))
  if job.idempotency then call('DEL', job.idempotency) end
  call('HINCRBY', key('totals'), 'erased', 1)
  throw_away(job.objects)
  announce(job.id)
end

-- One broken machine must not convict every job, so another gets a say if there is one.
local function needs_second_opinion(job, host)
  if job.first_crash_host ~= host then return false end
  for _, id in ipairs(call('ZRANGE', key('leases'), now, '+inf', 'BYSCORE')) do
    local other = load_state('worker', id)
    local serves = room_of(other)[lane_of(job.route, job.length)] ~= nil
    if serves and other.host ~= host and other.state == 'ready' then return true end
  end
  return false
end

-- A long job outlives many workers, so only deaths at much the same point count against it.
local function note_progress(job, progress)
  job.progress = progress
  local gain = progress - (job.progress_at_death or 0)
  if job.deaths > 0 and job.length == 'long' and gain >= PROGRESS_THAT_CLEARS_DEATHS then
    job.deaths, job.first_crash_host = 0, nil
    call('HSET', key('held', job.worker), job.id, job.length)
    advertise(load_state('worker', job.worker))
  end
  save(job)
end

-- Put the job back at the front, with its progress and words. `company` is how many ran with it.
local function requeue(job, crashed, company)
  if crashed then
    local host = load_state('worker', job.worker).host
    local ran_alone = job.deaths >= DEATHS_BEFORE_RUNNING_ALONE and company == 0
    if ran_alone and not needs_second_opinion(job, host) then
      return fail(job, 'worker_crashed', 'Workers kept crashing on this recording, even alone.')
    end
    job.deaths, job.first_crash_host = job.deaths + 1, job.first_crash_host or host
    job.progress_at_death = job.progress
  else
    job.attempts = job.attempts - 1
  end
  job.model = nil
  if job.attempts == 0 and job.progress == 0 then job.started_at = nil end
  move(job, 'queued')
end

-- End a worker's lease. Returns the jobs that it held.
local function retire(worker, crashed)
  worker.state = 'dead'
  save_worker(worker)
  call('ZREM', key('leases'), worker.id)
  call('ZADD', key('dead'), now, worker.id)
  stop_helping(worker.id, worker.model, crashed)
  local held = call('HKEYS', key('held', worker.id))
  for _, id in ipairs(held) do requeue(load_state('job', id), crashed, #held - 1) end
  return held
end

