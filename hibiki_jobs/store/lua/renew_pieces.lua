#!lua flags=allow-oom
local worker = load_state('worker', args.worker)
if not worker or worker.state == 'dead' then return reply({ args.tokens, false, false }) end
call('ZADD', key('helpers', worker.model), is_open(worker) and args.idle_rows or 0, worker.id)

local lost, reported = {}, {}
for _, token in ipairs(args.tokens) do
  reported[token] = true
  if call('HEXISTS', key('helping', worker.id), token) == 0 then table.insert(lost, token) end
end
for _, token in ipairs(call('HKEYS', key('helping', worker.id))) do
  if not reported[token] then return_piece(worker.id, token, false) end
end
local has_offers = call('EXISTS', key('sharing', worker.model)) == 1
return reply({ lost, has_offers, idle_rows_besides(worker.id, worker.model) > 0 })
