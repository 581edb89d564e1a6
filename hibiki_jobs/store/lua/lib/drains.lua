-- An operator's drain belongs to a worker, and passes to the one that starts in its place: on the
-- same host, with the same model, after the drained one was last heard from.
--
--   drains:HOST:MODEL   sorted set: drained worker -> when it was last heard from

local function drains_near(worker)
  return key('drains', worker.host, worker.model)
end

-- The worker whose drain applies to this one: itself, one that it may have replaced, or nil.
local function drain_holder(worker)
  local drains = drains_near(worker)
  if call('ZSCORE', drains, worker.id) then return worker.id end
  local before = string.format('(%.3f', worker.started_at)
  return call('ZRANGE', drains, '-inf', before, 'BYSCORE', 'LIMIT', 0, 1)[1]
end

local function has_lease(id)
  return (tonumber(call('ZSCORE', key('leases'), id)) or 0) > now
end

-- Sets `drained`, and the state that goes with it, on a worker that has just been heard from.
local function apply_drain(worker)
  local holder = drain_holder(worker)
  worker.drained = holder ~= nil
  if not holder then return end
  if worker.state == 'ready' then worker.state = 'draining' end
  -- Another that still has its lease may be running beside this one. Its next renewal will tell.
  if holder == worker.id or not has_lease(holder) then
    call('ZREM', drains_near(worker), holder)
    call('ZADD', drains_near(worker), now, worker.id)
  end
end

