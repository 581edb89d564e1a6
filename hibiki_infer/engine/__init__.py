"""Continuous batching: many pieces of speech, one step for all.

`engine` is the way in. Each turn of `loop` asks `scheduler` who runs and `pacer` who steps, and
moves every `row` along: `source_lane` encodes it, `batch` steps it, and `target_lane` decodes it.
"""
