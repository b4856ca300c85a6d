# Makes PyYAML keep the quotes around text that only Kubernetes would misread, such as `y` and `1e3`.
# It is appended to machine.py, and only on machines whose settings hold such text.

import re

import yaml

WORD_OR_NUMBER = re.compile(r"^(?:[yYnN]|[-+.0-9][-+.0-9a-fA-FoOxX_]*)$")
yaml.add_implicit_resolver("!misread", WORD_OR_NUMBER, Dumper=yaml.SafeDumper)
