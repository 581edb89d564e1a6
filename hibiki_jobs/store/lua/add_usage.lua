#!lua flags=allow-oom
for counter, amount in pairs(args.amounts) do count_usage(args.app, counter, amount) end
return reply()
