"""Answers for what moto lacks: IAM's simulator, and quotas."""

import json
import re

from . import policies
from .exchange import Answer, Refusal, Request
from .policies import Question


def simulate(request: Request) -> Answer:
    form = request.form
    principal = policies.by_arn(form["PolicySourceArn"])
    if not principal:
        raise Refusal("NoSuchEntity", f"{form['PolicySourceArn']} cannot be found", 404)
    entries = {name.removesuffix("Name"): key for name, key in form.items() if name.endswith(".ContextKeyName")}
    context = {key: [form[f"{start}Values.member.1"]] for start, key in entries.items()}
    results = ""
    for action in (value for name, value in form.items() if re.match(r"ActionNames\.", name)):
        effects = policies.effects(principal, Question(action, form["ResourceArns.member.1"], context))
        decision = "explicitDeny" if "Deny" in effects else "allowed" if effects else "implicitDeny"
        results += f"<member><EvalActionName>{action}</EvalActionName><EvalDecision>{decision}</EvalDecision></member>"
    name = "SimulatePrincipalPolicy"
    result = (
        f"<{name}Result><IsTruncated>false</IsTruncated><EvaluationResults>{results}</EvaluationResults></{name}Result>"
    )
    return Answer(200, [("Content-Type", "text/xml")], f"<{name}Response>{result}</{name}Response>".encode())


def quota(request: Request, quotas: dict[str, int]) -> Answer:
    """Those that a test has not set are ample, and exist only as defaults."""
    value, headers = quotas.get(json.loads(request.body)["QuotaCode"]), [("Content-Type", "application/x-amz-json-1.1")]
    if value is None and request.action == "GetServiceQuota":
        return Answer(400, headers, b'{"__type": "NoSuchResourceException", "Message": "There is no applied quota"}')
    return Answer(200, headers, json.dumps({"Quota": {"Value": 1000 if value is None else value}}).encode())


def answer(request: Request, quotas: dict[str, int]) -> Answer | None:
    if request.service == "servicequotas":
        return quota(request, quotas)
    return simulate(request) if request.action == "SimulatePrincipalPolicy" else None
