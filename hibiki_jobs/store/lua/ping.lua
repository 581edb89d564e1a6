#!lua flags=allow-oom
-- It is not marked `no-writes`, so a replica refuses it.
local may = redis.acl_check_cmd
return reply({ may('INFO'), may('PUBLISH', key('changed', ''), '') })
