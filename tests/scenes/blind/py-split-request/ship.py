import json
import os
import socket
import struct


class Client:
    def __init__(self, port: int) -> None:
        self.connection = socket.create_connection(("127.0.0.1", port))
        if os.environ.get("FIXED"):
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.connection.makefile("rb")

    def publish(self, event: dict[str, int]) -> None:
        body = json.dumps(event).encode()
        self.connection.sendall(struct.pack("!I", len(body)))
        self.connection.sendall(body)
        if self.replies.readline() != b"ok\n":
            raise RuntimeError("the event was refused")


def main() -> None:
    client = Client(28501)
    for order in range(45):
        client.publish({"order": order, "cents": 250 * order})
    print("sent 45 events")


main()
