"""Speech that is still being spoken: the rules for recordings, applied without looking ahead."""
