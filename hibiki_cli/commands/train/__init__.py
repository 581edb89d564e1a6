"""`hibiki finetune` and `hibiki distill`."""
