"""Made-up data that changes a little each day. Each function makes a folder on day 0, and edits it on later days."""

import contextlib
import itertools
import random
import sqlite3
from pathlib import Path

#: The share of a database's rows that a day updates. It appends as many.
DAILY_ROWS = 0.002
#: The share of a large file's pages, or of a folder's small files, that a day rewrites.
DAILY_CHURN = 0.01
PAGE_BYTES = 4096
STATES = ["new", "paid", "packed", "sent", "delivered", "returned"]
MESSAGE_START = b"From sender"


def vocabulary(count: int) -> list[str]:
    chance = random.Random(7)
    return ["".join(chance.choices("aabcdeeefghiijklmnnooprrssttuvwy", k=chance.randint(2, 10))) for _ in range(count)]


WORDS = vocabulary(20_000)
#: As in a language, the nth word is 1/n as common as the first.
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def text(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=words))


def order(chance: random.Random, day: int) -> tuple[int, str, int, int, str]:
    changed = 1_700_000_000 + day * 86_400 + chance.randrange(86_400)
    customer, cents, note = chance.randrange(100_000), chance.randrange(100_000), text(chance, chance.randint(12, 34))
    return customer, chance.choice(STATES), cents, changed, note


def database(folder: Path, day: int, rows: int = 600_000) -> None:
    """An SQLite file of orders."""
    chance, daily = random.Random(100 + day), round(rows * DAILY_ROWS)
    with contextlib.closing(sqlite3.connect(folder / "orders.sqlite")) as orders, orders:
        if day == 0:
            orders.execute("create table orders (id integer primary key, customer, state, cents, changed, note)")
        else:
            updates = [(*order(chance, day), row) for row in chance.sample(range(1, rows + 1), daily)]
            orders.executemany("update orders set customer=?, state=?, cents=?, changed=?, note=? where id=?", updates)
        added = (order(chance, day) for _ in range(daily if day else rows))
        orders.executemany("insert into orders values (null, ?, ?, ?, ?, ?)", added)


def dump(database_folder: Path, folder: Path) -> None:
    """The database as SQL."""
    connection = sqlite3.connect(database_folder / "orders.sqlite")
    with contextlib.closing(connection) as orders, (folder / "orders.sql").open("w") as file:
        file.writelines(f"{line}\n" for line in orders.iterdump())


def table(folder: Path, day: int, rows: int = 200_000, changed: int = 200) -> None:
    """Orders as CSV, of which a day changes a few."""
    chance, file = random.Random(200 + day), folder / "orders.csv"
    lines = file.read_text().splitlines() if day else [""] * rows
    for row in chance.sample(range(rows), changed) if day else range(rows):
        lines[row] = ",".join(map(str, [row, *order(chance, day)]))
    file.write_text("".join(f"{line}\n" for line in lines))


def message(chance: random.Random) -> bytes:
    sender = chance.randrange(500)
    headers = [
        f"{sender}@example.org Mon Jan  1 00:00:00 2024",
        f"From: sender{sender}@example.org",
        f"Message-ID: <{chance.getrandbits(96):024x}@example.org>",
        f"Subject: {text(chance, 6)}",
    ]
    body = [text(chance, 11) for _ in range(chance.randint(5, 120))]
    return MESSAGE_START + "\n".join([*headers, "", *body, "", ""]).encode()


def mailbox(folder: Path, day: int, messages: int = 8_000, deleted: int = 60) -> None:
    """An mbox file, from which a day deletes a few messages."""
    chance, file = random.Random(300 + day), folder / "inbox.mbox"
    if day == 0:
        file.write_bytes(b"".join(message(chance) for _ in range(messages)))
        return
    kept = file.read_bytes().split(MESSAGE_START)[1:]
    for _ in range(deleted):
        kept.pop(chance.randrange(len(kept)))
    file.write_bytes(b"".join(MESSAGE_START + rest for rest in kept))


def large_file(folder: Path, day: int, pages: int = 16_384) -> None:
    """Random bytes, of which a day overwrites scattered pages."""
    chance = random.Random(400 + day)
    with (folder / "pages.bin").open("r+b" if day else "wb") as file:
        for page in chance.sample(range(pages), round(pages * DAILY_CHURN)) if day else range(pages):
            file.seek(page * PAGE_BYTES)
            file.write(chance.randbytes(PAGE_BYTES))


def small_files(folder: Path, day: int, files: int = 20_000) -> None:
    """Short texts, of which a day replaces some."""
    chance = random.Random(500 + day)
    for number in chance.sample(range(files), round(files * DAILY_CHURN)) if day else range(files):
        file = folder / f"{number // 100}/{number}.txt"
        file.parent.mkdir(exist_ok=True)
        file.write_text(text(chance, chance.randint(50, 1000)))
