"""Many objects at once."""

import re
import signal
import threading
import time

from yard import YardTest, stack

LIMIT = 3


class Queue(YardTest):
    def test_twenty_failures_among_two_hundred_hold_up_nobody(self):
        for number in range(200):
            resource = {"kind": "aws.address"}
            if number % 10 == 0:
                resource = {"kind": "aws.vpc", "existing": "vpc-0000000000000dead"}
            self.put(number, stack(f"s{number}", {"one": resource}))
        writing, peaks, count = set(), [], threading.Lock()

        def crowd(request, forward):
            """Each stack has one write, so the writes in flight are a count of runs that does not rely on prov."""
            if not request.is_write:
                return forward()
            with count:
                writing.add(request)
                peaks.append(len(writing))
            # The first ones linger, so that any run over the limit would be seen beside them.
            time.sleep(1 if len(peaks) < 4 * LIMIT else 0)
            answer = forward()
            with count:
                writing.remove(request)
            return answer

        self.intercept(crowd)
        controller = self.controller(
            f"--folder={self.folder}", f"--max-concurrency={LIMIT}", "--resync=1h", "--max-backoff=4s"
        )
        running = []

        def has_converged():
            running.append(controller.metric("running"))
            return controller.metric('objects{status="succeeded"}') == 180

        def pauses():
            return [re.findall(rf"stack/s{n}: next try in (\S+)", controller.said())[:4] for n in range(0, 200, 10)]

        self.eventually(has_converged, 480)
        self.eventually(lambda: all(len(own) == 4 for own in pauses()))
        self.assertEqual(pauses(), [["1s", "2s", "4s", "4s"]] * 20)
        self.assertEqual((max(peaks), max(running)), (LIMIT, LIMIT))
        self.assertEqual(controller.end(signal.SIGTERM), 0)
        failed = [name for name, one in self.statuses().items() if one["status"] != "succeeded"]
        self.assertCountEqual(failed, [f"stack/s{number}" for number in range(0, 200, 10)])
        self.assertEqual(len(self.made("Addresses")), 180)
        self.assertEqual(list((self.home / "state/prov/locks").rglob("*.json")), [])
