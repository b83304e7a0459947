"""Prints the milliseconds to the first token of streamed model calls, through the proxy and without it."""

import http.client
import json
import ssl
import sys
import time

key, direct, samples = sys.argv[1:]
trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # the mock signs its own certificate
trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
connections = {
    "proxied": http.client.HTTPSConnection("api.anthropic.com"),
    "direct": http.client.HTTPSConnection(direct, context=trusting),
}


def first_token(connection: http.client.HTTPConnection, body: bytes) -> float:
    time.sleep(0.02)  # or the recording of a proxied call would slow the direct one after it
    began = time.perf_counter()
    connection.request("POST", "/v1/messages", body, {"X-Api-Key": key})
    response = connection.getresponse()
    next(line for line in response if b"text_delta" in line)
    took = time.perf_counter() - began
    response.read()
    return took * 1000


series: dict[str, list[float]] = {}
for kib in (4, 256):
    call = json.dumps({"model": "mock", "stream": True, "messages": [{"role": "user", "content": "x" * (kib << 10)}]}).encode()
    for _ in range(int(samples)):
        for name, connection in connections.items():
            series.setdefault(f"{name} {kib}", []).append(first_token(connection, call))
print(json.dumps(series))
