"""Jobs, workers and their files' ledger in Redis. Each change is one Lua script."""
