import ssl

import pytest

from hibiki_jobs.celery_app import create_celery
from hibiki_jobs.settings import Settings


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("redis://127.0.0.1", False),
        ("rediss://127.0.0.1", {"ssl_cert_reqs": ssl.CERT_REQUIRED}),
        (
            "rediss://127.0.0.1?ssl_ca_certs=/ca.pem",
            {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_ca_certs": "/ca.pem"},
        ),
    ],
)
def test_tls_is_never_told_to_skip_the_certificate(url, options):
    app = create_celery(Settings(redis_url=url, storage_url="file:///unused"))
    assert app.connection().ssl == options
