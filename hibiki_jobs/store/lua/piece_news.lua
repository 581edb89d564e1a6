#!lua flags=no-writes
-- For so many pieces that others hold, one more waits on offer, so that no row waits for a cut.
local PIECES_TO_A_SPARE = 8

local stored = {}
for _, name in ipairs(args.names or call('HKEYS', key('stored', args.id))) do
  local object = call('HGET', key('stored', args.id), name)
  if object then table.insert(stored, { name, object }) end
end

local job, wanted = load_state('job', args.id), 0
-- A job that may be what kills workers is kept from the others.
if job and job.status == 'processing' and job.deaths < DEATHS_BEFORE_RUNNING_ALONE then
  wanted = idle_rows_besides(job.worker, job.model)
    + math.floor(pieces_with_others(job.id, job.worker) / PIECES_TO_A_SPARE)
  for _, id in ipairs(call('ZRANGE', key('sharing', job.model), 0, -1)) do
    wanted = wanted - call('ZCOUNT', key('offers', id), 0, SUSPECT - 1)
  end
end
return reply({ stored, call('HKEYS', key('shared', args.id)), wanted })
