"""What both stand-ins share: the loopback server, its controls and its faults."""

import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from werkzeug import Request, Response
from werkzeug.serving import make_server

CONTROLS: dict[str, Callable[..., Any]] = {}
# Answers that hold until something changes.
remembered: dict[str, Any] = {}
# What a machine has asked for with its own rights, and whether it was allowed.
judged: dict[str, bool] = {}


@dataclass
class Faults:
    # How many of the next requests are throttled.
    throttle: int = 0
    # The credentials in use have run out.
    expire: bool = False
    # A resource whose type or name holds this cannot be made.
    fail: str = ""
    # After this many more changes, the next is carried out and its answer is a refusal.
    cut_after: int = -1
    # How many items a page of a list holds.
    page: int = 3
    # How many requests there have been since the faults were set.
    requests: int = 0

    def throttles(self) -> bool:
        self.throttle -= 1
        return self.throttle >= 0

    def expires(self) -> bool:
        expires, self.expire = self.expire, False
        return expires

    def fails(self, name: str) -> bool:
        return bool(self.fail) and self.fail in name

    def cuts(self) -> bool:
        self.cut_after -= 1
        return self.cut_after == -1


faults = Faults()


def control(function: Callable[..., Any]) -> Callable[..., Any]:
    CONTROLS[function.__name__] = function
    return function


@control
def set_faults(given: dict[str, Any]) -> None:
    vars(faults).update(vars(Faults(**given)))


@control
def requests() -> int:
    return faults.requests


@control
def verdicts() -> dict[str, bool]:
    return judged


def serve(answer: Callable[[Request], Response], prepare: Callable[[str], None]) -> None:
    lock = threading.Lock()

    @Request.application
    def application(request: Request) -> Response:
        with lock:
            try:
                if not request.path.startswith("/control/"):
                    faults.requests += 1
                    return answer(request)
                remembered.clear()
                function = CONTROLS[request.path.removeprefix("/control/")]
                return Response(json.dumps(function(*json.loads(request.get_data())), default=str))
            except Exception:  # noqa: BLE001 - a fault of the stand-in must not pass for one that is worth a retry
                traceback.print_exc()
                return Response(traceback.format_exc(), 418)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    url = f"http://127.0.0.1:{server.port}"
    prepare(url)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(url, flush=True)
    sys.stdin.read()
    os._exit(0)
