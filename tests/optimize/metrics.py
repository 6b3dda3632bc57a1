"""A metric that a worker process can import."""

import os
import time


def unruly(text):
    if text == "1":
        os._exit(1)
    if text == "2":
        time.sleep(600)
    return float(text), str(os.getpid())
