"""A translation as something to publish: compact audio, or the video with a voice-over."""
