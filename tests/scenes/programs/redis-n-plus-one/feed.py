import os
import socket

s = socket.create_connection(("127.0.0.1", 28406))
replies = s.makefile("rb")


def get_one_user(i):
    s.sendall(b"GET user:%d\r\n" % i)
    return replies.readline()


def get_many_users(ids):
    s.sendall(b"MGET " + b" ".join(b"user:%d" % i for i in ids) + b"\r\n")
    return [replies.readline() for _ in range(len(ids) + 1)][1:]


def build_feed(n):
    if os.environ.get("FIXED"):
        return [u for i in range(0, n, 1000) for u in get_many_users(range(i, i + 1000))]
    return [get_one_user(i) for i in range(n)]


print(len(build_feed(60000)))
s.sendall(b"SHUTDOWN NOSAVE\r\n")
