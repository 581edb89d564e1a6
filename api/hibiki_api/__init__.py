"""The HTTP API: a thin layer over the job store. `hibiki_api.app.create_app` builds it."""
