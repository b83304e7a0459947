"""Moves money between accounts in SQLite, or audits them, until the file "go" appears."""

import os
import random
import sqlite3
import sys
import time

db = sqlite3.connect("bank.db", timeout=300, isolation_level=None)
db.execute("PRAGMA mmap_size = 100000000")


def open_accounts() -> None:
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance)")
    db.execute("CREATE TABLE transfers (payer, payee, amount, receipt)")
    db.executemany("INSERT INTO accounts VALUES (?, 0)", [(i,) for i in range(100)])


def transfer() -> None:
    while not os.path.exists("go"):
        for _ in range(50):
            payer, payee, amount = (random.randrange(100) for _ in range(3))
            db.execute("BEGIN IMMEDIATE")
            db.execute("UPDATE accounts SET balance = balance - ? WHERE id = ?", (amount, payer))
            db.execute("UPDATE accounts SET balance = balance + ? WHERE id = ?", (amount, payee))
            db.execute("INSERT INTO transfers VALUES (?, ?, ?, randomblob(500))", (payer, payee, amount))
            db.execute("COMMIT")
            os.write(1, b"committed\n")
        time.sleep(0.1)


def audit() -> None:
    wrong = """SELECT id FROM accounts WHERE balance !=
        (SELECT total(amount * ((payee = id) - (payer = id))) FROM transfers)"""
    last = False
    while not last:
        last = os.path.exists("go")
        assert db.execute(wrong).fetchall() == []
        time.sleep(0.1)


{"open": open_accounts, "transfer": transfer, "audit": audit}[sys.argv[1]]()
