import multiprocessing
import os
import threading


def render_tile(seed):
    x = seed
    for i in range(17_000_000):
        x = (x * 31 + i) % 1000003
    return x


Worker = multiprocessing.get_context("fork").Process if os.environ.get("FIXED") else threading.Thread
workers = [Worker(target=render_tile, args=(i,), name=f"render-{i}") for i in range(2)]
for w in workers:
    w.start()
for w in workers:
    w.join()
