"""The Celery worker that keeps the model warm. `hibiki_worker.main.run` starts it."""
