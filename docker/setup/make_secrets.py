"""Makes the secrets once, and at every start writes each service's share of them.

make_secrets.py FOLDER SERVER_IP

With HIBIKI_STORAGE_URL set, the API and the workers all get that storage in place of Garage.
"""

import json
import os
import subprocess
import sys
from hashlib import sha256
from ipaddress import IPv4Address
from pathlib import Path
from secrets import token_hex
from urllib.parse import quote

from hibiki_common.files import replacing

FORMAT_VERSION = 1
NAMES = ("redis", "s3", "rpc", "garage_admin", "garage_metrics", "app", "operator", "prometheus")
CERTIFICATE_DAYS = 3_650


def write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def kept_secrets(path: Path) -> dict[str, str]:
    """A name that is missing from the file gets a new secret, which is how one is rotated."""
    fresh = {name: token_hex(32) for name in NAMES} | {"grafana": token_hex(12)}
    secrets = fresh | (json.loads(path.read_text())["secrets"] if path.exists() else {})
    write(path, json.dumps({"version": FORMAT_VERSION, "secrets": secrets}, indent=2))
    return secrets


def redis_certificate(folder: Path, server: IPv4Address) -> str:
    """Self-signed. It names the server's address, so a new address gets a new one."""
    certificate, key, made_for = folder / "certificate.pem", folder / "key.pem", folder / "address"
    if not made_for.exists() or made_for.read_text() != str(server):
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        request += f" -days {CERTIFICATE_DAYS} -subj /CN=hibiki -addext subjectAltName=IP:{server}"
        subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
        key.chmod(0o644)  # Redis reads it as another user, and no other service mounts it.
        write(made_for, str(server))
    return certificate.read_text()


def env_file(**variables: str) -> str:
    """Unquoted, as `docker run --env-file` needs."""
    return "".join(f"{name}={value}\n" for name, value in variables.items())


def outside_storage() -> str | None:
    """The operator's own variables for a bucket elsewhere, if one is named."""
    if not os.environ.get("HIBIKI_STORAGE_URL"):
        return None
    names = ("HIBIKI_STORAGE_URL", "AWS_")
    return env_file(**{name: value for name, value in os.environ.items() if name.startswith(names)})


def files(secrets: dict[str, str], server: IPv4Address, certificate: str) -> dict[str, str]:
    # Garage never lets a key's secret change, so a new secret needs a new id.
    s3_key_id = f"GK{sha256(secrets['s3'].encode()).hexdigest()[:24]}"

    def storage(garage_url: str, **garage_only: str) -> str:
        return outside_storage() or env_file(
            HIBIKI_STORAGE_URL="s3://hibiki/jobs",
            AWS_ACCESS_KEY_ID=s3_key_id,
            AWS_SECRET_ACCESS_KEY=secrets["s3"],
            AWS_DEFAULT_REGION="us-east-1",
            AWS_ENDPOINT_URL=garage_url,
            **garage_only,
        )

    garage_inside, garage_outside = "http://garage:3900", f"http://{server}:3900"
    from_inside = env_file(HIBIKI_REDIS_URL=f"redis://:{secrets['redis']}@redis:6379/0")
    # The certificate travels in the URL, so that a worker needs this one file.
    trust = f"ssl_ca_data={quote(certificate, safe='')}"
    from_outside = env_file(
        HIBIKI_REDIS_URL=f"rediss://:{secrets['redis']}@{server}:6380/0?{trust}",
        HIBIKI_METRICS_HOST="0.0.0.0",
        HIBIKI_METRICS_PORT="9464",
    )
    api = storage(
        garage_inside, HIBIKI_S3_PUBLIC_URL=garage_outside, HIBIKI_STORAGE_DISK="/disk"
    ) + env_file(
        HIBIKI_API_KEYS=os.environ.get("HIBIKI_API_KEYS") or f"app:{secrets['app']}",
        HIBIKI_OPERATOR_KEYS=f"operator:{secrets['operator']},prometheus:{secrets['prometheus']}",
    )
    url = f"http://{server}:8000"
    return {
        "redis/password.conf": f"requirepass {secrets['redis']}\n",
        "garage/rpc_secret": secrets["rpc"],
        "garage/admin_token": secrets["garage_admin"],
        "garage/metrics_token": secrets["garage_metrics"],
        "garage/s3_key_id": s3_key_id,
        "garage/s3_secret": secrets["s3"],
        "api/api.env": api + from_inside,
        "worker/local.env": storage(garage_inside) + from_inside,
        "worker/worker.env": storage(garage_outside) + from_outside,
        "prometheus/api_key": secrets["prometheus"],
        "prometheus/garage_token": secrets["garage_metrics"],
        "grafana/password": secrets["grafana"],
        "operator/operator.env": env_file(HIBIKI_URL=url, HIBIKI_API_KEY=secrets["operator"]),
        "operator/app.env": env_file(HIBIKI_URL=url, HIBIKI_API_KEY=secrets["app"]),
    }


def main(folder: Path, address: str) -> None:
    try:
        server = IPv4Address(address)
    except ValueError:
        sys.exit(f"HIBIKI_SERVER_IP must be this machine's IPv4 address, not {address!r}")
    if server.is_unspecified:
        sys.exit("HIBIKI_SERVER_IP must be the one address at which workers reach this machine")
    secrets = kept_secrets(folder / "operator" / "secrets.json")
    for name, text in files(secrets, server, redis_certificate(folder / "redis", server)).items():
        write(folder / name, text)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
