"""What a caller can ask for a recording's channels."""

from typing import Literal

# `auto` translates channels separately only if different speakers are on them.
ChannelMode = Literal["auto", "mix", "separate"]
