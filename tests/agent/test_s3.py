"""How the agent on AWS asks for encryption, against a server on loopback that plays S3 and the instance's metadata."""

import json
import logging
import os
import sys
import threading
import unittest
from pathlib import Path
from unittest import mock

from werkzeug import Request, Response
from werkzeug.serving import make_server

MODELS = Path(__file__).resolve().parents[2] / "models"
sys.path += [str(MODELS / folder / "files/agent") for folder in ("common", "aws")]

import api
from machine import Problem

from cloud import Cloud

HEADER = "x-amz-server-side-encryption"


class Uploads(unittest.TestCase):
    def setUp(self):
        # The header of each upload, and those that the bucket's policy lets in.
        self.asked, self.allowed = [], []
        self.stored = set()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server("127.0.0.1", 0, Request.application(self.answer))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.addCleanup(server.shutdown)
        endpoint = f"http://127.0.0.1:{server.server_port}"
        self.enterContext(mock.patch.dict(os.environ, {"AWS_ENDPOINT_URL": endpoint}, clear=True))
        self.enterContext(mock.patch.object(api, "METADATA", endpoint))

    def answer(self, request):
        if request.path.startswith("/latest/"):
            credentials = json.dumps({"AccessKeyId": "test", "SecretAccessKey": "test", "Token": "test"})
            return Response(credentials if request.path.endswith("/role") else "role")
        request.get_data()
        self.asked.append(request.headers.get(HEADER))
        if self.asked[-1] not in self.allowed:
            return Response("<Code>AccessDenied</Code>", 403)
        if request.headers.get("If-None-Match") == "*" and request.path in self.stored:
            return Response("<Code>PreconditionFailed</Code>", 412)
        self.stored.add(request.path)
        return Response()

    def cloud(self, headers):
        place = {"bucket": "files", "bucketRegion": "us-east-1", "folder": "a/", "domain": "invalid"}
        return Cloud({"aws": place | {"objectHeaders": headers}})

    def test_with_no_key_the_buckets_default_applies(self):
        self.allowed = [None, "AES256"]
        self.cloud({}).put("one", b"1")
        self.assertEqual(self.asked, [None])

    def test_a_bucket_that_demands_sse_s3_gets_it_from_then_on(self):
        self.allowed, cloud = ["AES256"], self.cloud({})
        cloud.put("one", b"1")
        cloud.put("two", b"2")
        self.assertEqual(self.asked, [None, "AES256", "AES256"])

    def test_of_two_machines_that_create_a_key_one_wins_whichever_encryption_it_takes(self):
        for key, self.allowed in (("one", [None]), ("two", ["AES256"])):
            self.assertEqual([self.cloud({}).create(key, Path(__file__)) for _ in range(2)], [True, False])

    def test_a_named_key_is_never_given_up(self):
        self.allowed = [None, "AES256"]
        with self.assertRaises(Problem):
            self.cloud({HEADER: "aws:kms"}).put("one", b"1")
        self.assertEqual(self.asked, ["aws:kms"])
