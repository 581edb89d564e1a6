"""Reading, writing and measuring sound. Nothing here imports MLX."""
