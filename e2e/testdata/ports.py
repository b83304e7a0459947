"""Servers for the tests of ports, all on the loopback."""

import base64
import hashlib
import json
import socket
import socketserver
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit


class Web(BaseHTTPRequestHandler):
    """Describes the request. The query sets the answer's headers."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.headers["Upgrade"]:
            self.websocket()
            return
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        asked = dict(parse_qsl(urlsplit(self.path).query))
        time.sleep(float(asked.pop("sleep", 0)))
        seen = {"line": self.requestline, "headers": dict(self.headers), "body": body.decode()}
        answer = json.dumps(seen).encode()
        if hint := asked.pop("hint", ""):
            self.wfile.write(f"HTTP/1.1 103 Early Hints\r\n{hint}\r\n\r\n".encode())
        self.send_response(int(asked.pop("status", 200)))
        for header in {**asked, "Content-Length": str(len(answer))}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer)

    do_PROPFIND = do_GET

    def websocket(self) -> None:
        """Answers each short message with its number and itself."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", accept)
        self.end_headers()
        self.close_connection, count = True, 0
        while len(head := self.rfile.read(6)) == 6:
            count += 1
            masked = self.rfile.read(head[1] & 127)
            text = b"%d " % count + bytes(b ^ head[2 + i % 4] for i, b in enumerate(masked))
            self.wfile.write(bytes([0x81, len(text)]) + text)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Echo(socketserver.BaseRequestHandler):
    """Echoes, and says bye at the end of its input. It resets on a lone !, and soon after a lone ?."""

    def handle(self) -> None:
        try:
            while data := self.request.recv(1 << 16):
                if data == b"?":
                    self.request.sendall(data)
                    time.sleep(0.5)  # while the client fills the connection
                if data in (b"!", b"?"):
                    linger = struct.pack("ii", 1, 0)
                    self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                    self.request.close()
                    return
                self.request.sendall(data)
            self.request.sendall(b"bye")
        except ConnectionResetError:
            Path("/tmp/reset").touch()


class Server4(socketserver.ThreadingTCPServer):
    request_queue_size = 1024


class Server6(Server4):
    address_family = socket.AF_INET6


for server in (
    ThreadingHTTPServer(("127.0.0.1", 8000), Web),
    Server4(("127.0.0.1", 7000), Echo),
    Server6(("::1", 7006), Echo),
):
    threading.Thread(target=server.serve_forever).start()
Path("/tmp/serving").touch()
threading.Event().wait()
