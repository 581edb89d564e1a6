#!lua flags=no-writes
local refusal, job = refuse_if_reused(args.app, args.idempotency)
return refusal or reply(job and view(job))
