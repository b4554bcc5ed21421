"""Keep an earlier run's verdict from standing for this run's. Imports nothing slow."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from edge.errors import InputError
from edge.files import atomic
from edge.outputs import PAGE, RESULT, SIGNATURE, Output, file_identity, result_keys


def withdraw_verdicts(outputs: Sequence[Output], inputs: Iterable[Path], reason: str) -> None:
    """Put `reason` in the place of an earlier run's verdict, so that nobody takes that for this run's."""
    kept = set(map(file_identity, inputs))
    for output in outputs:
        if output.kind not in (RESULT, PAGE) or not output.path.is_file() or file_identity(output.path) in kept:
            continue
        with suppress(InputError, OSError):  # an unwritable place gets its own message
            if output.kind is RESULT and "passed" in result_keys(output.path):
                with atomic(output.path) as draft:
                    draft.write_text(json.dumps({"generator": SIGNATURE, "passed": False, "error": reason}, indent=2))
            elif output.kind is PAGE and PAGE.is_ours(output.path):
                from edge.ui.pages import write_page

                write_page(output.path, "no_verdict.html", title="No verdict", reason=reason)
