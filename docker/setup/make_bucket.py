"""Gives a new Garage its layout, its bucket with its rules, and the key to it. Safe to repeat.

make_bucket.py SECRETS_FOLDER ADMIN_URL S3_URL
"""

import os
import sys
from pathlib import Path
from typing import Any

import boto3
import httpx2

from hibiki_jobs.storage.reserve import RESULTS_KEEP, reserve_of

BUCKET = "hibiki"
# Only weighs nodes against each other: it is no limit.
CAPACITY_BYTES = 10**12
# With httpx2's backoff, about a minute for Garage to start.
CONNECTION_RETRIES = 8


class Garage:
    def __init__(self, url: str, token: str) -> None:
        self._http = httpx2.Client(
            base_url=f"{url}/v2",
            headers={"Authorization": f"Bearer {token}"},
            transport=httpx2.HTTPTransport(retries=CONNECTION_RETRIES),
            timeout=60,
        )

    def call(self, endpoint: str, **body: object) -> Any:
        response = self._http.request("POST" if body else "GET", endpoint, json=body or None)
        if response.is_error:
            sys.exit(f"Garage refused {endpoint}: {response.text}")
        return response.json()


def lay_out(garage: Garage) -> None:
    status = garage.call("GetClusterStatus")
    if status["layoutVersion"] == 0:
        role = {"id": status["nodes"][0]["id"], "zone": "local", "capacity": CAPACITY_BYTES}
        garage.call("UpdateClusterLayout", roles=[role | {"tags": []}])
        garage.call("ApplyClusterLayout", version=1)


def import_key(garage: Garage, key_id: str, secret: str) -> None:
    """The key that it replaces stops working."""
    known = {key["id"] for key in garage.call("ListKeys") if key["name"] == BUCKET}
    if key_id not in known:
        garage.call("ImportKey", accessKeyId=key_id, secretAccessKey=secret, name=BUCKET)
    for old in known - {key_id}:
        garage.call(f"DeleteKey?id={old}", id=old)


def open_bucket(garage: Garage, key_id: str) -> str:
    """Returns the bucket's id."""
    found = (each for each in garage.call("ListBuckets") if BUCKET in each["globalAliases"])
    bucket = next(found, None) or garage.call("CreateBucket", globalAlias=BUCKET)
    rights = {"read": True, "write": True}
    garage.call("AllowBucketKey", bucketId=bucket["id"], accessKeyId=key_id, permissions=rights)
    return str(bucket["id"])


def limit_bucket(garage: Garage, bucket_id: str) -> None:
    """Sets a quota that stops workers' results short of the end of the disk, which Redis needs."""
    disk = garage.call("GetClusterStatus")["nodes"][0]["dataPartition"]
    asked = os.environ.get("HIBIKI_DISK_RESERVE_BYTES")
    kept = RESULTS_KEEP * reserve_of(disk["total"], int(asked) if asked else None)
    stored = garage.call(f"GetBucketInfo?id={bucket_id}")["bytes"]
    quota = stored + max(disk["available"] - int(kept), 0)
    garage.call(f"UpdateBucket?id={bucket_id}", quotas={"maxSize": quota, "maxObjects": None})


def allow_browsers(garage: Garage, bucket_id: str, key_id: str, secret: str, s3_url: str) -> None:
    """Lets a page on any site upload with a presigned URL, which is all the permission it has."""
    s3 = boto3.Session(key_id, secret, region_name="us-east-1").client("s3", endpoint_url=s3_url)
    # Only the bucket's owner may set the rule, and the key that workers hold must not stay one.
    ownership = {"bucketId": bucket_id, "accessKeyId": key_id, "permissions": {"owner": True}}
    garage.call("AllowBucketKey", **ownership)
    try:
        s3.put_bucket_cors(
            Bucket=BUCKET,
            CORSConfiguration={
                "CORSRules": [
                    {
                        "AllowedOrigins": ["*"],
                        "AllowedMethods": ["POST", "PUT"],
                        "AllowedHeaders": ["*"],
                    }
                ]
            },
        )
    finally:
        garage.call("DenyBucketKey", **ownership)


def main(secrets: Path, admin_url: str, s3_url: str) -> None:
    garage = Garage(admin_url, (secrets / "admin_token").read_text())
    key_id, secret = (secrets / "s3_key_id").read_text(), (secrets / "s3_secret").read_text()
    lay_out(garage)
    import_key(garage, key_id, secret)
    bucket_id = open_bucket(garage, key_id)
    limit_bucket(garage, bucket_id)
    allow_browsers(garage, bucket_id, key_id, secret, s3_url)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
