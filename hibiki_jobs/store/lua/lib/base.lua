-- Every script takes one JSON object, and answers through `reply` or `refuse`.
local args = cjson.decode(ARGV[1])
local call = redis.call

-- Redis's clock is the only one, so that machines need not agree on the time.
local clock = call('TIME')
local now = clock[1] + math.floor(clock[2] / 1000) / 1000

local function key(...)
  return 'hibiki:' .. table.concat({ ... }, ':')
end

local to_wake = {}

local function reply(value)
  local workers = {}
  for id in pairs(to_wake) do table.insert(workers, id) end
  return { value or false, workers, false }
end

local function refuse(code, message)
  return { message, {}, code }
end

local function load_state(kind, id)
  local state = call('HGET', key(kind, id), 'state')
  return state and cjson.decode(state)
end

-- Members of a sorted set of deadlines whose time has come.
local function due(name, limit)
  return call('ZRANGE', key(name), '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)
end

-- Listeners also read again every few seconds, so a user who may not publish only slows them.
local function announce(topic)
  redis.pcall('PUBLISH', key('changed', topic), '')
end

local function throw_away(objects)
  for _, object in ipairs(objects) do
    call('ZREM', key('reserved'), object)
    call('ZADD', key('garbage'), now, object)
  end
end

