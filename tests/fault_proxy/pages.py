"""Cuts lists into pages, for every call that botocore knows to have them. Some pages are empty, as AWS's can be."""

import functools
import json
import random
import re
import uuid
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from botocore.exceptions import DataNotFoundError

from .exchange import SESSION, Answer, Request

REST_PAGE_SIZES = {"s3": "max-keys", "route53": "maxitems"}


@functools.cache
def paging(service: str, action: str) -> Any:
    try:
        return SESSION.get_paginator_model(service).get_paginator(action)
    except (DataNotFoundError, ValueError):
        return None


class Pages:
    def __init__(self, size: int) -> None:
        self.size = size
        self.remainders: dict[str, Answer] = {}

    def serve(self, request: Request, fetch: Callable[[], Answer], dice: random.Random) -> Answer:
        if self.size and request.service in REST_PAGE_SIZES:
            is_list = request.service == "route53" or "list-type" in request.form or "versions" in request.form
            request.rewrite(**{REST_PAGE_SIZES[request.service]: str(self.size)} if is_list else {})
        if self.size and request.service == "kms" and paging("kms", request.action):
            request.body = json.dumps(request.document | {"Limit": self.size}).encode()
        rules = self.size and not (request.is_rest or request.is_json) and paging(request.service, request.action)
        # What is asked for by id, or by a service's name, comes whole.
        if not rules or any(re.search(r"(Ids?|^ServiceName)(\.\d+)?$", name) for name in request.form):
            return fetch()
        whole = self.remainders.get(request.form.get(rules["input_token"], "")) or fetch()
        return self._first_page(request, rules, whole, dice) if whole.status == 200 else whole

    def _first_page(self, request: Request, rules: Any, whole: Answer, dice: random.Random) -> Answer:
        def tag(member: str) -> str:
            return str(request.operation.output_shape.members[member].serialization.get("name", member))

        page, rest = whole.tree(), whole.tree()
        page_result, rest_result = (root if request.service == "ec2" else root[0] for root in (page, rest))
        page_list, rest_list = (result.find(tag(rules["result_key"])) for result in (page_result, rest_result))
        size = dice.randint(0, self.size)
        if page_list is None or rest_list is None or len(page_list) <= size:
            return whole
        del page_list[size:], rest_list[:size]
        token = str(uuid.uuid4())
        self.remainders[token] = whole.with_tree(rest)
        for member, text in ((rules["output_token"], token), (rules.get("more_results"), "true")):
            if member:
                page_result[:] = [child for child in page_result if child.tag != tag(member)]
                ElementTree.SubElement(page_result, tag(member)).text = text
        return whole.with_tree(page)
