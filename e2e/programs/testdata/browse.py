"""Drives headless Chromium over its DevTools pipe, on a page that this serves."""

import base64
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PAGE = b"""<canvas id=canvas></canvas><script>
let ticks = 0;
const worker = new Worker(URL.createObjectURL(new Blob(["onmessage = e => postMessage(e.data + 1)"])));
worker.onmessage = e => { ticks = e.data; setTimeout(() => worker.postMessage(ticks), 10); };
worker.postMessage(0);
const paint = canvas.getContext("2d");
const tick = async n => { for (n += ticks; ticks < n; ) await new Promise(requestAnimationFrame); };
</script>"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE if self.path == "/" else self.path.encode())


def launch() -> tuple[int, int, int]:
    """Return the browser's pid, and the ends of its pipes."""
    (orders, send), (receive, answers) = os.pipe(), os.pipe()
    flags = """--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync
        --disable-background-networking --disable-component-update --remote-debugging-pipe
        --user-data-dir=/work/profile"""
    pipes = [(os.POSIX_SPAWN_DUP2, orders, 3), (os.POSIX_SPAWN_DUP2, answers, 4)]
    pid = os.posix_spawnp("chromium", ["chromium", *flags.split()], os.environ, file_actions=pipes)
    os.close(orders)
    os.close(answers)
    return pid, send, receive


def call(method: str, **params: Any) -> Any:
    os.write(send, json.dumps({"id": 1, "method": method, "params": params, **session}).encode() + b"\0")
    while True:
        message = json.loads(b"".join(iter(lambda: answers.read(1) or exit("it died"), b"\0")))
        if "id" in message:
            return message["result"]


def evaluate(script: str) -> Any:
    result = call("Runtime.evaluate", expression=script, replMode=True, awaitPromise=True)
    assert "exceptionDetails" not in result, result
    return result["result"].get("value")


threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8000), Site).serve_forever, daemon=True).start()
browser, send, receive = launch()
answers = open(receive, "rb")
session: dict[str, str] = {}
target = call("Target.createTarget", url="about:blank")["targetId"]
session["sessionId"] = call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
call("Page.navigate", url="http://127.0.0.1:8000/")
while evaluate("document.readyState") != "complete":
    time.sleep(0.1)

evaluate("""await tick(5); window.kept = "in the heap"; localStorage.kept = "in storage";
    paint.fillStyle = "rgb(1 2 3)"; paint.fillRect(0, 0, 9, 9)""")
print("painted", flush=True)
while not os.path.exists("go"):
    evaluate("await tick(5)")

evaluate("await tick(5)")
for script in "kept", "localStorage.kept", "paint.getImageData(4, 4, 1, 1).data.join()":
    print("=", evaluate(script))
print("=", evaluate("await (await fetch('/fetched')).text()"))
print("=", base64.b64decode(call("Page.captureScreenshot")["data"])[1:4].decode())
session.clear()
call("Browser.close")
print("= exit", os.waitpid(browser, 0)[1])
