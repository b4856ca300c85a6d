"""Runs the Python tests of one folder, and holds their skips to tests/allowed-skips.txt if PROV_TEST_STRICT=1.

usage: suite.py FOLDER [unittest's options]
"""

import os
import sys
import unittest
from pathlib import Path


def is_allowed(reason):
    lines = Path(__file__).with_name("allowed-skips.txt").read_text().splitlines()
    return any(reason.startswith(line) for line in lines if line and not line.startswith("#"))


def main():
    arguments = ["suite.py", "discover", "--verbose", "--start-directory", *sys.argv[1:]]
    result = unittest.main(module=None, argv=arguments, exit=False).result
    is_strict = os.environ.get("PROV_TEST_STRICT") == "1"
    forbidden = [(test, reason) for test, reason in result.skipped if is_strict and not is_allowed(reason)]
    for test, reason in forbidden:
        print(f"FAILED: {test} may not skip with PROV_TEST_STRICT=1: {reason}", file=sys.stderr)
    sys.exit(0 if result.wasSuccessful() and result.testsRun and not forbidden else 1)


if __name__ == "__main__":
    main()
