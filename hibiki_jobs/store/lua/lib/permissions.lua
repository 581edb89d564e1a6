-- Redis undoes nothing when a script meets a command that its user may not run. So every script
-- first makes sure of every command that any of them needs. Each has its least number of arguments.
local COMMANDS = {
  DEL = 1, EXISTS = 1, EXPIRE = 2, GET = 1, SET = 2, TIME = 0,
  HDEL = 2, HEXISTS = 2, HGET = 2, HGETALL = 1, HINCRBY = 3, HINCRBYFLOAT = 3, HKEYS = 1,
  HLEN = 1, HMGET = 2, HRANDFIELD = 2, HSET = 3, HVALS = 1, LPOP = 1, RPUSH = 2,
  SADD = 2, SCARD = 1, SISMEMBER = 2, SMEMBERS = 1, SPOP = 1, SREM = 2,
  ZADD = 3, ZCARD = 1, ZCOUNT = 3, ZINCRBY = 3, ZRANDMEMBER = 2, ZRANGE = 3, ZREM = 2, ZSCORE = 2,
}
local ANY_KEYS = { 'hibiki:any', 'hibiki:any', 'hibiki:any' }

for command, arity in pairs(COMMANDS) do
  if not redis.acl_check_cmd(command, unpack(ANY_KEYS, 1, arity)) then
    return redis.error_reply('NOPERM its user may not run ' .. command .. ' on the keys hibiki:*')
  end
end

