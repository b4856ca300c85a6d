"""Takes one call through the weather, the caller's rights and its API."""

import copy
import dataclasses
import threading
import time
import traceback

from . import discovery
from .access import Access, permission
from .compute import Compute
from .dns import Dns
from .exchange import Call, Json, Refusal, Violation, unimplemented
from .iam import Iam
from .independent import IndependentStorage
from .kms import Kms, without_remains
from .portrait import portrait
from .state import State
from .storage import Download, Storage
from .weather import Fault, Weather


@dataclasses.dataclass
class Answer:
    status: int
    body: Json
    headers: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Script:
    """An error that a test has asked for."""

    action: str
    status: int
    reason: str
    times: float = float("inf")
    in_operation: bool = False


class Fake:
    def __init__(self) -> None:
        self.turn = threading.RLock()
        self.independent: IndependentStorage | None = None
        self.reset()

    # What tests ask of it.

    def reset(self) -> None:
        with self.turn:
            if self.independent:
                self.independent.close()
            self.independent, self.state = None, State()
            self.access = Access(self.state)
            self.iam = Iam(self.state, self.access)
            self.compute = Compute(self.state, self.iam)
            self.storage, self.dns = Storage(self.state, self.access, self.iam), Dns(self.state)
            self.kms = Kms(self.state, self.iam)
            self.calls: list[Json] = []
            self.broken: list[str] = []
            self.scripts: list[Script] = []

    def set_weather(self, **weather: Json) -> None:
        with self.turn:
            self.state.weather = Weather(**weather)

    def use_independent_storage(self, buckets: list[str]) -> None:
        """Until a reset, fake-gcs-server answers clients' calls to Cloud Storage. It starts with these buckets."""
        self.independent = IndependentStorage(buckets)

    def refuse(self, **script: Json) -> None:
        self.scripts.append(Script(**script))

    def take_calls(self) -> Json:
        with self.turn:
            calls, self.calls = self.calls, []
        return {"Calls": calls}

    def violations(self) -> Json:
        return {"Violations": self.broken}

    def inventory(self) -> dict[str, Json]:
        with self.turn:
            self.compute.settle()
            views = {path: self.compute.view(path) for path in self.state.under("")}
            return copy.deepcopy(without_remains(views))

    def portrait(self, without: tuple[str, ...] = ()) -> Json:
        """`without` holds the starts of paths to leave out."""
        return portrait({path: view for path, view in self.inventory().items() if not path.startswith(tuple(without))})

    def plant(self, instance: str, report: str | None = None, console: str | None = None) -> None:
        """Leaves what the instance of this name would have written, had it booted."""
        with self.turn:
            (own,) = (
                each["id"] for each in self.compute.resources.all("instances").values() if each["name"] == instance
            )
            if report is not None:
                self.compute.guest_attributes.setdefault(own, {})["prov/report"] = report
            if console is not None:
                self.compute.consoles[own] = console

    def readable(self, caller: str, bucket: str) -> Json:
        """The objects that a member may download."""
        call = Call("storage.objects.get", {"bucket": bucket}, {}, caller=caller)
        with self.turn:
            names = [each["name"] for each in self.state.under(f"b/{bucket}/o/").values()]
            return {"Names": [name for name in names if self.storage.allows(call, call.action, name)]}

    def google(self, action: str, /, body: Json = None, media: str | None = None, **parameters: Json) -> Json:
        """Makes a call as the owner, in calm weather, and waits for it. It is not logged."""
        method = discovery.by_id(action)
        texts = {name: [str(v).lower() if isinstance(v, bool) else str(v)] for name, v in parameters.items()}
        call = Call(action, method.parameters(texts), method.body(body), None if media is None else media.encode())
        with self.turn:
            weather, self.state.weather = self.state.weather, Weather()
            try:
                answer = self._dispatch(call)
                self.compute.settle()
            finally:
                self.state.weather = weather
            if isinstance(answer, Download):
                return {"media": answer.content.decode(errors="replace")}
            if call.service == "compute" and call.is_write:
                return self.compute.operations.outcome(answer)
            return copy.deepcopy(answer or {})

    # What clients get.

    def note(self, refusal: Refusal) -> None:
        if isinstance(refusal, Violation):
            self.broken.append(refusal.message)

    def serve(self, call: Call, path: str) -> Answer | None:
        """None if the connection is to be cut."""
        with self.turn:
            weather = self.state.weather
            dice = weather.dice(call.action)
        fault, trouble, answer = weather.fault(dice), "", None
        time.sleep(weather.latency + dice.uniform(0, weather.jitter))
        with self.turn:
            try:
                if fault in (None, Fault.LOST_ANSWER, Fault.LATE_SERVER_ERROR):
                    answer = self._answer(call)
            except Refusal as refusal:
                self.note(refusal)
                answer, trouble = Answer(refusal.status, refusal.body(call.service)), refusal.reason
            entry = {"action": call.action, "permission": permission(call), "path": path, "is_write": call.is_write}
            self.calls.append(entry | {"trouble": fault.name if fault else trouble})
        if fault in (Fault.RESET, Fault.LOST_ANSWER):
            return None
        if fault:
            bad_luck = fault.refusal(call.service, dice)
            return Answer(bad_luck.status, bad_luck.body(call.service))
        return answer

    def _answer(self, call: Call) -> Answer:
        if script := next((each for each in self.scripts if each.action == call.action and each.times > 0), None):
            script.times -= 1
            refusal = Refusal(script.status, script.reason, "said the fake")
            if script.in_operation:
                return Answer(200, dict(self.compute.fail(call, refusal)))
            raise refusal
        try:
            answer = self._dispatch(call)
        except Refusal:
            raise
        except Exception as error:
            raise Violation(f"{call.action} broke the fake: {traceback.format_exc()}", 501) from error
        if isinstance(answer, Download):
            return Answer(200, answer.content, answer.headers)
        return Answer(200, copy.deepcopy(answer))

    def _dispatch(self, call: Call) -> Json:
        self.compute.settle()
        if call.service != "storage" and call.verb != "testIamPermissions":
            self.access.require(call, permission(call), call.project)
        if call.service == "compute":
            return self.compute.serve(call)
        apis = {"storage": self.storage.handlers, "dns": self.dns.handlers, "cloudkms": self.kms.handlers}
        handlers = apis.get(call.service, self.iam.handlers)
        if not (handler := handlers.get(f"{call.collection}.{call.verb}")):
            raise unimplemented(call.action)
        return handler(call)
