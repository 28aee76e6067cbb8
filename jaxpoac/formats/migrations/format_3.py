"""Learners' states of format 3, in today's names."""

import re

from jaxpoac.formats.archives import Arrays

_CARRIES = {
    "hidden/0": "cell/state",
    "hidden/1": "cell/output",
    "recall/ring": "attention/state",
    "recall/event": "attention/event",
    "recall/found": "attention/output",
}
_OLD_CARRY = re.compile(rf"(?<=^collection/cursor/carry/)({'|'.join(_CARRIES)})\b")


def state_from_format_3(stored: Arrays) -> Arrays:
    """A cell and attention each had a field of their own. Later states pass through unchanged."""
    return {
        _OLD_CARRY.sub(lambda old: f"trained/{_CARRIES[old[0]]}", name): leaf
        for name, leaf in stored.items()
    }
