#!lua flags=allow-oom
for _, object in ipairs(args.keys) do
  if call('ZSCORE', key('reserved'), object) then throw_away({ object }) end
end
return reply()
