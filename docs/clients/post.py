"""Usage: post.py KEY ENTRY.json, with ONCEBOOK_URL and ONCEBOOK_TOKEN set."""

import json
import os
import random
import sys
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen


class Refused(Exception):
    """A definite answer: this entry is not posted. With key_reused, another one is."""


class OutcomeUnknown(Exception):
    """It may have been posted. Call again with the same key, never a new one."""


def post(key: str, entry: object) -> object:
    """The key comes from the order or invoice, so that a rerun repeats it too."""
    request = Request(
        os.environ["ONCEBOOK_URL"] + "/v1/entries",
        data=json.dumps(entry).encode(),
        headers={
            "Authorization": "Bearer " + os.environ["ONCEBOOK_TOKEN"],
            "Content-Type": "application/json",
            "Idempotency-Key": key,
        },
    )
    for attempt in range(10):
        pause = random.uniform(0, min(30, 0.2 * 2**attempt))
        try:
            with urlopen(request, timeout=30) as reply:
                return json.load(reply)
        except HTTPError as error:
            if error.code in (401, 403):
                # It says nothing about earlier attempts. Mend the token first.
                raise OutcomeUnknown(error.read().decode()) from None
            if error.code < 500 and error.code not in (408, 409, 429):
                raise Refused(error.read().decode()) from None
            pause += float(error.headers.get("Retry-After", 0))
        except (OSError, HTTPException):
            pass  # The link broke, before or after the commit.
        time.sleep(pause)
    raise OutcomeUnknown(key)


if __name__ == "__main__":
    print(json.dumps(post(sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes()))))
