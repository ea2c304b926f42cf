"""The S3 server of the tests. It is a mock on 127.0.0.1, unless DMTOOL_TEST_S3 has the address of a real one."""

import os
from contextlib import contextmanager


class Store:
    def __init__(self, url):
        import boto3  # It is slow to import, and few tests need it.

        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=url, aws_access_key_id="test", aws_secret_access_key="test"
        )
        self.env = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }

    def make_bucket(self, bucket, objects):
        self.client.create_bucket(Bucket=bucket)
        for key, body in objects.items():
            self.client.put_object(Bucket=bucket, Key=key, Body=body)

    def objects(self, bucket, prefix=""):
        """The bytes of each object under a prefix, by the rest of its key."""
        entries = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        return {
            entry["Key"].removeprefix(prefix): self.client.get_object(Bucket=bucket, Key=entry["Key"])[
                "Body"
            ].read()
            for entry in entries
        }

    def unfinished_uploads(self, bucket):
        return [
            entry["Key"] for entry in self.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])
        ]


@contextmanager
def running_store():
    if url := os.environ.get("DMTOOL_TEST_S3"):
        yield Store(url)
        return
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield Store("http://{}:{}".format(*server.get_host_and_port()))
    server.stop()
