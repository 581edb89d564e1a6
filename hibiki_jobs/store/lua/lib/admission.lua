-- The checks on a new job. Each returns a refusal, or nothing.

-- Workers need the rest to finish jobs, and Redis to rewrite its log.
local MEMORY_SHARE = 0.85

local function refuse_if_full(app, limit)
  if call('ZCARD', key('jobs', 'queued', app)) >= limit then
    return refuse('queue_full', 'This app already has its limit of ' .. limit .. ' queued jobs.')
  end
  local info = redis.acl_check_cmd('INFO') and redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return end
  local function bytes(name) return tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end
  local capacity = bytes('maxmemory') > 0 and bytes('maxmemory') or bytes('total_system_memory')
  if capacity > 0 and bytes('used_memory') > MEMORY_SHARE * capacity then
    return refuse('queue_full', 'The job store is near its memory limit.')
  end
end

-- Also returns the job that has this key, if the request is a true repeat.
local function refuse_if_reused(app, idempotency)
  local id = call('GET', key('idempotency', app, idempotency.key))
  local job = id and load_state('job', id)
  if job and job.fingerprint ~= idempotency.fingerprint then
    return refuse('idempotency_conflict', 'This key was used with other audio or other fields.')
  end
  return nil, job
end

