"""A modhost client in one file, on Python's standard library alone.

    with Session(url, key, cwd=os.getcwd()) as session:
        outcome = session.raise_event("tool.call", {"tool": "Bash", "command": "ls"}, run_tool)

It serves no `$` calls, so mods use the server's workspace. Run as a program, it passes one shell
command through the mods: `python3 modhost_client.py 'git status'`.
"""

import http.client
import json
import os
import subprocess
import sys
import time
import uuid
from urllib.parse import quote, urlsplit

TRANSIENT_STATUSES = {0, 408, 429, 502, 503, 504}
BAD_BODY_STATUSES = {400, 413, 422}
# The server holds a poll for 25 seconds.
TIMEOUT_SECONDS = 60


class ModhostError(Exception):
    """There is no verdict. Do not go on as if the mods had agreed."""

    def __init__(self, status, code, message):
        super().__init__(f"{code}: {message}")
        self.status = status
        self.code = code


class Session:
    def __init__(self, url, key, retry_seconds=10, **terms):
        self._url = urlsplit(url)
        self._key = key
        self._retry_seconds = retry_seconds
        opened = self._send("POST", "/v1/sessions", terms)
        self.id = opened["id"]
        self._path = f"/v1/sessions/{self.id}"
        self._follow(opened["start"], None)

    def raise_event(self, event, event_input, core=None):
        """Passes an event through the mods, and returns their result.

        `core` is the agent's own behaviour. It gets the input as the mods left it, once for each
        time that they let it through, and they may change what it returns.
        """
        body = {"input": event_input, **({"core": "ask"} if core else {})}
        # Under one key, a retry joins the first dispatch.
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self._follow(self._retry("POST", f"{self._path}/events/{quote(event, safe='')}", body, headers), core)

    def end(self):
        self._follow(self._retry("DELETE", self._path), None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    def _follow(self, step, core):
        while step["status"] == "pending":
            path = f"{self._path}/dispatches/{step['dispatch']}"
            # One at a time, since a request that the next step no longer lists must not run.
            # That step comes only once the answer is in, so no id is run twice.
            answers = [self._answer(request, core) for request in step["requests"][:1]]
            # With more to run, an older `after` asks for the list at once.
            after = step["seq"] - (len(step["requests"]) > 1)
            try:
                step = self._retry("POST", path, {"answers": answers, "after": after})
            except ModhostError as error:
                if not answers or error.status not in BAD_BODY_STATUSES:
                    raise
                refused = [{"id": answers[0]["id"], "error": f"The client's answer was refused: {error}"}]
                step = self._retry("POST", path, {"answers": refused, "after": after})
        if step["status"] != "done":
            raise ModhostError(200, step["error"]["code"], step["error"]["message"])
        return step["result"]

    @staticmethod
    def _answer(request, core):
        if core is None:
            return {"id": request["id"], "error": f"{request['event']} reached core, and the client gave none."}
        try:
            value = core(request["input"])
            json.dumps(value, allow_nan=False)
            return {"id": request["id"], "value": value}
        except Exception as error:
            return {"id": request["id"], "error": str(error)}

    def _retry(self, *request):
        deadline, pause = None, 0.05
        while True:
            try:
                return self._send(*request)
            except ModhostError as error:
                deadline = deadline or time.monotonic() + self._retry_seconds
                if error.status not in TRANSIENT_STATUSES or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(pause * 2, 2)

    def _send(self, method, path, body=None, headers=None):
        # urllib would follow a redirect, and take the key along.
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = kind(self._url.netloc, timeout=TIMEOUT_SECONDS)
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json", **(headers or {})}
        try:
            connection.request(method, self._url.path.rstrip("/") + path, json.dumps(body or {}), headers)
            response = connection.getresponse()
            data = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise ModhostError(0, "UNREACHABLE", f"Cannot reach {self._url.geturl()}: {error}") from error
        finally:
            connection.close()
        try:
            reply = json.loads(data)
            if response.status < 300:
                return reply
            code, message = reply["error"]["code"], reply["error"]["message"]
        except (ValueError, KeyError, TypeError):
            code, message = "BAD_REPLY", f"The reply, with status {response.status}, is not modhost's."
        raise ModhostError(response.status, code, message)


def run_bash(call):
    done = subprocess.run(call["command"], shell=True, capture_output=True, encoding="utf-8", errors="replace")
    # A command that fails is a result too, so that redactors see its output.
    return {"result": {"stdout": done.stdout, "stderr": done.stderr}, "isError": done.returncode != 0}


def main():
    if len(sys.argv) != 2 or "MODHOST_KEY" not in os.environ:
        sys.exit(f"Usage: MODHOST_KEY=... {sys.argv[0]} COMMAND")
    url = os.environ.get("MODHOST_URL", "http://127.0.0.1:7420")
    try:
        with Session(url, os.environ.pop("MODHOST_KEY"), cwd=os.getcwd()) as session:
            outcome = session.raise_event("tool.call", {"tool": "Bash", "command": sys.argv[1]}, run_bash)
    except ModhostError as error:
        sys.exit(str(error))
    print(json.dumps(outcome))
    sys.exit("deny" in outcome or outcome.get("isError", False))


if __name__ == "__main__":
    main()
