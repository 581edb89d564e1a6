#!lua flags=no-writes
local found = {}
for i, wanted in ipairs(args.wanted) do
  local job = own_job(unpack(wanted))
  found[i] = job and view(job)
end
return reply(found)
