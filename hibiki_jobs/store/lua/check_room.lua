#!lua
-- It has no `allow-oom`, so a Redis that is full refuses it, even if it will not show its memory.
return refuse_if_full(args.app, args.limit) or reply()
