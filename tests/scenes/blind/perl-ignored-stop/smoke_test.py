import socket
import subprocess
import time
from pathlib import Path


def start_service() -> subprocess.Popen[bytes]:
    service = subprocess.Popen(["perl", "mailer.pl"])
    while not Path("mailer.sock").exists():
        time.sleep(0.01)
    time.sleep(0.01)
    return service


def check_delivery() -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("mailer.sock")
        connection.sendall(b"hello\n")
        assert connection.recv(64) == b"queued\n"


def teardown(service: subprocess.Popen[bytes]) -> None:
    service.terminate()
    try:
        service.wait(timeout=2)
    except subprocess.TimeoutExpired:
        service.kill()
        service.wait()


def main() -> None:
    service = start_service()
    try:
        check_delivery()
        time.sleep(0.02)
    finally:
        teardown(service)
    print("passed")


main()
