"""What `hibiki translate` and `hibiki submit` share: their options, plan and runner."""
