"""How a live session travels between an API process and a worker."""
