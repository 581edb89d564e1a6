"""Training, evaluation and benchmarks. Serving never imports them."""
