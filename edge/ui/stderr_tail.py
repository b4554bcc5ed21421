"""Swallows the libraries' messages, and prints the last few if their process dies. edge.ui.terminal starts it.

It is a process of its own, because a crash in native code runs no more Python. After an orderly end it is killed.
"""

import sys
from collections import deque
from itertools import islice

KEPT_LINES, STACK_LINES = 16, 6

if __name__ == "__main__":
    last_lines: deque[bytes] = deque(maxlen=KEPT_LINES)
    for line in sys.stdin.buffer:
        last_lines.append(line[:400])
        if line.startswith(b"Fatal Python error"):  # the Python stack follows, and only its top is of interest
            last_lines.extend(islice(sys.stdin.buffer, STACK_LINES))
            break
    heading = b"error: the process crashed or was killed, perhaps for lack of memory. Its last messages, if any:\n"
    sys.stdout.buffer.write(heading + b"".join(b"  " + line.rstrip() + b"\n" for line in last_lines if line.strip()))
