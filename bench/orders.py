"""Ends a workload: calls its functions as a FIFO names them, and answers when each is done."""

import os

os.mkfifo("/answer")
os.mkfifo("/order")
while True:
    with open("/order") as orders:
        order = globals()[orders.read().strip()]
    answer = order()
    with open("/answer", "w") as answers:
        print(answer, file=answers)
