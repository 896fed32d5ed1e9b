"""Checks the running emulators. Run it after `scripts/local-aws up`, with the variables of `scripts/local-aws env`."""

import os
import unittest
from pathlib import Path

import psutil


class Loopback(unittest.TestCase):
    def test_every_listening_socket_is_on_loopback(self):
        port = int(os.environ["HOLDFAST_LOCAL_PORT"])
        for name, expected in {"localstack": port, "ministack": port + 1}.items():
            server = psutil.Process(int(Path(os.environ["HOLDFAST_LOCAL_RUN"], f"{name}.pid").read_text()))
            listening = {
                tuple(socket.laddr)
                for process in [server, *server.children(recursive=True)]
                for socket in process.net_connections("inet")
                if not socket.raddr
            }
            self.assertIn(("127.0.0.1", expected), listening)
            self.assertEqual({host for host, _ in listening}, {"127.0.0.1"})


if __name__ == "__main__":
    unittest.main()
