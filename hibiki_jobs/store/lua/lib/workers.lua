-- A lane is the jobs of one route and one length, short or long.
--
--   worker:ID     hash: `state` for these scripts, and `info` as the worker wrote it
--   leases        sorted set: worker -> when its lease, and so all its claims, run out
--   held:ID       hash: job -> 'short', 'long' or 'alone'
--   leaving:ID    set of the jobs that it holds and that are giving way
--   takers:LANE   sorted set: worker with room for that lane's jobs -> how many jobs it holds

local function lane_of(route, length)
  return length .. ':' .. route
end

local function kinds_held(worker)
  local count = { short = 0, long = 0, alone = 0 }
  for _, kind in ipairs(call('HVALS', key('held', worker.id))) do count[kind] = count[kind] + 1 end
  return count
end

-- Whether the worker may take anything new.
local function is_open(worker, count)
  return worker.state == 'ready' and (count or kinds_held(worker)).alone == 0
end

-- Each of the worker's lanes, mapped to whether it has room for a job from there; and its load.
local function room_of(worker)
  local count = kinds_held(worker)
  local held = count.short + count.long + count.alone
  local open = is_open(worker, count)
  local free = held - call('SCARD', key('leaving', worker.id)) < worker.max_jobs
  -- Long files must not shut out short clips, so a few of those fit beyond the limit.
  local spare = count.short < math.ceil(worker.max_jobs / 4)
  local room = {}
  for _, route in ipairs(worker.routes) do
    room[lane_of(route, 'long')] = open and free
    room[lane_of(route, 'short')] = open and (free or spare)
  end
  -- One that only helps with pieces comes after one that is idle, and before one with a job.
  return room, held + call('EXISTS', key('helping', worker.id)) / 2
end

local function advertise(worker)
  local room, load = room_of(worker)
  for lane, open in pairs(room) do
    if open then
      call('ZADD', key('takers', lane), load, worker.id)
    else
      call('ZREM', key('takers', lane), worker.id)
    end
  end
end

local function least_busy(lane)
  local first = call('ZRANGE', key('takers', lane), 0, 0, 'WITHSCORES')
  return first[1], tonumber(first[2])
end

local function save_worker(worker)
  call('HSET', key('worker', worker.id), 'state', cjson.encode(worker))
  advertise(worker)
end

local function forget_worker(id)
  call('DEL', key('worker', id), key('inbox', id), key('leaving', id))
  call('ZREM', key('dead'), id)
end

