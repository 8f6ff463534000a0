"""A pretend payment provider, for trying the withdrawal saga. Usage: provider.py PORT.

It pays once for each key. It rejects 13.00, and pays 99.00 but loses its reply.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

payouts: dict[str, dict[str, str]] = {}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = "rejected" if request["amount"] == "13.00" else "paid"
        key = self.headers["Idempotency-Key"]
        payout = payouts.setdefault(
            key, {"id": f"po_{len(payouts) + 1}", "status": status}
        )
        if request["amount"] != "99.00":
            self.answer(payout)

    def do_GET(self) -> None:
        self.answer(payouts.get(self.path.removeprefix("/payouts/")))

    def answer(self, payout: dict[str, str] | None) -> None:
        body = json.dumps(payout).encode()
        self.send_response(200 if payout else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Provider)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
