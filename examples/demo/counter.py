"""A service that counts in memory, and logs each change to a file."""

from http.server import BaseHTTPRequestHandler, HTTPServer

total = 0


class Counter(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(total).encode())

    def do_POST(self) -> None:
        global total
        amount = int(self.path[1:])
        total += amount
        with open("/srv/counter/log", "a") as log:
            print(f"+{amount}", file=log)
        self.do_GET()


HTTPServer(("127.0.0.1", 8000), Counter).serve_forever()
