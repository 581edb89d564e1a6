"""Stand-ins for storage services: moto on loopback, made to differ where each of them does."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from io import BytesIO
from secrets import token_hex

import boto3
from moto.server import create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from tests.servers import ROOT

# Answers a request in moto's place, or lets it through with None.
type Quirk = Callable[["Cloud", Request], Response | None]


def _error(status: int, code: str) -> Response:
    return Response(f"<Error><Code>{code}</Code></Error>", status, content_type="application/xml")


def _key(request: Request) -> str:
    return request.path[1:].partition("/")[2]


def no_forms(cloud, request):
    return _error(501, "NotImplemented") if request.method == "POST" else None


def no_versions(cloud, request):
    return _error(501, "NotImplemented") if {"versions", "versionId"} & {*request.args} else None


def deleting_nothing_is_404(cloud, request):
    missing = request.method == "DELETE" and _key(request) not in cloud.versions()
    return _error(404, "NoSuchKey") if missing else None


def documented_policy() -> list[dict]:
    manual = (ROOT / "docs" / "operations.md").read_text()
    return json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])["Statement"]


def policy(without: str = "") -> Quirk:
    """Allows only what the manual's policy for AWS does, less one action."""

    def allows(action: str, key: str) -> bool:
        resource = f"arn:aws:s3:::BUCKET/{key}".rstrip("/")
        return action != without and any(
            action in each["Action"] and fnmatchcase(resource, each["Resource"])
            for each in documented_policy()
        )

    def enforce(cloud, request):
        key = request.form["key"] if request.method == "POST" else _key(request)
        if request.method == "DELETE":
            action = "s3:DeleteObjectVersion" if "versionId" in request.args else "s3:DeleteObject"
        elif request.method in ("PUT", "POST"):
            action = "s3:PutObject"
        elif not key:
            action = "s3:ListBucketVersions" if "versions" in request.args else "s3:ListBucket"
        elif key in cloud.versions():
            action = "s3:GetObject"
        else:
            action, key = "s3:ListBucket", ""
        return None if allows(action, key) else _error(403, "AccessDenied")

    return enforce


SERVICES: dict[str, dict] = {
    "aws": {"quirks": [policy()], "versioned": True},
    "b2": {"quirks": [no_forms], "versioned": True},
    "gcs": {"quirks": [deleting_nothing_is_404, no_versions]},
    "r2": {"quirks": [no_forms, no_versions]},
}


class Cloud:
    """One bucket. `env` points a process at it."""

    def __init__(self, url: str, quirks: list[Quirk]):
        self.quirks = quirks
        self.bucket = f"cloud-{token_hex(6)}"
        self.env = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HIBIKI_STORAGE_URL": f"s3://{self.bucket}/hibiki",
        }
        owner = boto3.Session("owner", "owner", region_name="us-east-1")
        self.owner = owner.client("s3", endpoint_url=url)

    def versions(self) -> list[str]:
        """The key of every version and delete marker."""
        listing = self.owner.list_object_versions(Bucket=self.bucket)
        return [
            each["Key"] for each in listing.get("Versions", []) + listing.get("DeleteMarkers", [])
        ]


@contextmanager
def running_cloud(quirks: list[Quirk], versioned: bool = False) -> Iterator[Cloud]:
    moto = create_backend_app("s3")

    def serve(environ, start_response):
        request = Request(environ)
        environ["wsgi.input"] = BytesIO(request.get_data())
        if "Credential=owner/" not in request.headers.get("Authorization", ""):
            for quirk in cloud.quirks:
                if refusal := quirk(cloud, request):
                    return refusal(environ, start_response)
        return moto(environ, start_response)

    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    cloud = Cloud(f"http://127.0.0.1:{server.port}", quirks)
    cloud.owner.create_bucket(Bucket=cloud.bucket)
    if versioned:
        enabled = {"Status": "Enabled"}
        cloud.owner.put_bucket_versioning(Bucket=cloud.bucket, VersioningConfiguration=enabled)
    try:
        yield cloud
    finally:
        server.shutdown()
