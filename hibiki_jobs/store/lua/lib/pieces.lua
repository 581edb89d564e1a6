-- A long job's pieces. They have keys of their own, which the scripts of 0.1.0 never look at.
--
--   pieced          hash: job that has pieces -> the model that makes them
--   stored:JOB      hash: finished piece -> its object
--   shared:JOB      hash: piece left to other workers -> its source, its failures and its claim;
--                   or one that the job's worker is translating, on standby in case it stops
--   offers:JOB      sorted set: shared piece that nobody has claimed -> when it was offered
--   sharing:MODEL   sorted set: job with offers -> when one was last claimed
--   helping:WORKER  hash: token -> the job and the piece that it claims
--   helpers:MODEL   sorted set: worker -> its idle rows

-- A piece that keeps failing may be what kills workers, so only its job's own worker may take it.
local FAILURES_OF_A_SUSPECT = 2
-- The score of such a piece among the offers.
local SUSPECT = 2 ^ 40

local function load_json(hash, field)
  local value = call('HGET', hash, field)
  return value and cjson.decode(value)
end

local function save_share(id, name, share)
  call('HSET', key('shared', id), name, cjson.encode(share))
end

-- Record an object as one of the job's pieces. Says false if the sweeper may have deleted it.
local function adopt_piece(job, object)
  if call('ZREM', key('reserved'), object) == 0 then return false end
  if not job.pieces_model then
    job.pieces_model = job.model
    -- A worker of format 1 would start the job again from zero.
    if not job.route:match('^v%d+/') then job.route = 'v2/' .. job.route end
    call('HSET', key('job', job.id), 'state', cjson.encode(job))
    call('HSET', key('pieced'), job.id, job.model)
  end
  return true
end

local function put_on_offer(id, name, share)
  local model = call('HGET', key('pieced'), id)
  share.worker, share.token, share.standby = nil, nil, nil
  save_share(id, name, share)
  local is_suspect = share.failures >= FAILURES_OF_A_SUSPECT
  call('ZADD', key('offers', id), is_suspect and SUSPECT or share.offered_at, name)
  call('ZADD', key('sharing', model), 'NX', 0, id)
  local idlest = call('ZRANGE', key('helpers', model), '+inf', 1, 'BYSCORE', 'REV', 'LIMIT', 0, 1)
  if idlest[1] then to_wake[idlest[1]] = true end
end

local function take_off_offer(id, name)
  call('ZREM', key('offers', id), name)
  if call('EXISTS', key('offers', id)) == 0 then
    call('ZREM', key('sharing', call('HGET', key('pieced'), id)), id)
  end
end

local function unshare(id, name)
  local share = load_json(key('shared', id), name)
  if not share then return end
  if share.worker then call('HDEL', key('helping', share.worker), share.token) end
  take_off_offer(id, name)
  call('HDEL', key('shared', id), name)
  throw_away({ share.source })
end

local function drop_pieces(id)
  if call('HEXISTS', key('pieced'), id) == 0 then return end
  for _, name in ipairs(call('HKEYS', key('shared', id))) do unshare(id, name) end
  throw_away(call('HVALS', key('stored', id)))
  call('DEL', key('stored', id))
  call('HDEL', key('pieced'), id)
end

-- Put a piece that this worker claimed back on offer.
local function return_piece(worker_id, token, failed)
  local held = load_json(key('helping', worker_id), token)
  local share = load_json(key('shared', held.job), held.name)
  call('HDEL', key('helping', worker_id), token)
  if failed then share.failures = share.failures + 1 end
  put_on_offer(held.job, held.name, share)
end

-- Offer the pieces that the job's last worker left unfinished. Any of them may have killed it.
local function offer_standbys(job)
  for _, name in ipairs(call('HKEYS', key('shared', job.id))) do
    local share = load_json(key('shared', job.id), name)
    if share.standby then
      share.failures = job.deaths
      put_on_offer(job.id, name, share)
    end
  end
end

local function stop_helping(worker_id, model, failed)
  call('ZREM', key('helpers', model), worker_id)
  for _, token in ipairs(call('HKEYS', key('helping', worker_id))) do
    return_piece(worker_id, token, failed)
  end
end

-- How many of the job's pieces other workers than this one are translating.
local function pieces_with_others(id, worker_id)
  local count = 0
  for _, share in ipairs(call('HVALS', key('shared', id))) do
    local holder = cjson.decode(share).worker
    if holder and holder ~= worker_id then count = count + 1 end
  end
  return count
end

local function idle_rows_besides(worker_id, model)
  local helpers = call('ZRANGE', key('helpers', model), 1, '+inf', 'BYSCORE', 'WITHSCORES')
  local rows = 0
  for i = 1, #helpers, 2 do
    if helpers[i] ~= worker_id then rows = rows + helpers[i + 1] end
  end
  return rows
end

