"""Run with `python3 -m unittest`. A tool is still a plain function, so this needs no harness."""

import unittest

from plugin import Config, greet, plugin


class Greet(unittest.TestCase):
    def test_it_greets_by_name(self) -> None:
        plugin.config = Config()
        self.assertEqual(greet("Ada"), "Hello, Ada!")

    def test_the_config_changes_the_greeting(self) -> None:
        plugin.config = Config(greeting="Good morning")
        self.assertEqual(greet("Ada"), "Good morning, Ada!")
