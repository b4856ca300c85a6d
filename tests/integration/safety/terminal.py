"""Runs a command in a terminal, closes the terminal when standard input closes, and ends as the command does."""

import os
import pty
import select
import signal
import sys

child, terminal = pty.fork()
if child == 0:
    # The tests themselves may run under `nohup`, and the command would inherit that.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.execvp(sys.argv[1], sys.argv[1:])
while sys.stdin not in select.select([terminal, sys.stdin], [], [])[0]:
    os.read(terminal, 65536)
os.close(terminal)
print("closed", flush=True)
code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
# As a shell reports it, if a signal has killed the command.
sys.exit(code if code >= 0 else 128 - code)
