"""Changes each honoured field of a manifest in turn, and requires that the preview names it or what it becomes.

Without PROV_TEST_ALL_CASES=1, a sample is changed. PROV_TEST_FIELDS chooses fields by patterns, with spaces between them.
"""

import json
import os
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

from changes import CASES, candidates, case_of, changed, honoured_fields, is_named, matching
from stage import PROV, staged

SAMPLE_STEP = 25


def manifests_of(scene):
    manifests = CASES["manifests"]
    for path, value in CASES["scenes"][scene].items():
        manifests = changed(manifests, path, value)
    return manifests


def fault(stage, path, schema):
    """What is wrong with the preview of a change to the field, if anything is."""
    case = case_of(path)
    before = manifests_of(case["scene"])
    for other, value in case["with"].items():
        before = changed(before, other, value, case["group"])
    for value in [case["to"]] if "to" in case else candidates(path, schema):
        ran = stage.update(changed(before, path, value, case["group"]))
        if "refused" in case:
            is_refused = ran.returncode != 0 and case["refused"] in ran.stderr
            return None if is_refused else f"{path}: {value!r} was not refused as expected:\n{ran.stderr}"
        if "No changes need to be applied" not in ran.stdout:
            break
    value = json.loads(stage.with_ids(json.dumps(value)))
    # With 3, the preview is whole, and says too that a resource which the new value names does not exist.
    if ran.returncode not in (0, 3) or not is_named(path, value, case, ran.stdout):
        return f"{path}: {value!r} gave:\n{ran.stdout[:1500]}{ran.stderr[:1000]}"
    return None


class Fields(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        schema = subprocess.run([PROV, "toolbox", "schema"], capture_output=True, check=True).stdout
        cls.fields = honoured_fields(json.loads(schema))

    def test_every_pattern_of_the_cases_fits_a_field(self):
        patterns = [one for key in [*CASES["fields"], *CASES["unseen"]] for one in key.split()]
        self.assertEqual([one for one in patterns if not any(matching({one: 1}, path) for path in self.fields)], [])

    def chosen(self):
        paths = [path for path in self.fields if not matching(CASES["unseen"], path)]
        if patterns := os.environ.get("PROV_TEST_FIELDS"):
            return [path for path in paths if matching({patterns: 1}, path)]
        if os.environ.get("PROV_TEST_ALL_CASES"):
            return paths
        return [path for path in paths if case_of(path)["scene"] == "plain"][::SAMPLE_STEP]

    def faults_in(self, scene, paths):
        with staged(manifests_of(scene)) as stage, ThreadPoolExecutor(2) as pool:
            faults = [found for found in pool.map(lambda path: fault(stage, path, self.fields[path]), paths) if found]
        # The whole series is long, so a fault is shown as soon as its scene has ended.
        print(*faults, sep="\n=== ", file=sys.stderr)
        return [found.split(":")[0] for found in faults]

    def test_a_preview_names_each_changed_field(self):
        chosen = self.chosen()
        for scene in CASES["scenes"]:
            if paths := [path for path in chosen if case_of(path)["scene"] == scene]:
                with self.subTest(scene):
                    self.assertEqual(self.faults_in(scene, paths), [])
        unseen = sum(bool(matching(CASES["unseen"], path)) for path in self.fields)
        print(f"changed {len(chosen)} of {len(self.fields)} fields; {unseen} are listed as unseen", file=sys.stderr)
        self.assertTrue(chosen)
