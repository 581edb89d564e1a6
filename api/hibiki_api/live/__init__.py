"""Live interpretation over a WebSocket, in OpenAI's realtime translation protocol."""
