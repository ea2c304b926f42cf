"""Vowpal Wabbit's replay of its own explorer, with its own file reader: vw.py LOG"""

import sys

from vowpalwabbit import Workspace

Workspace(f"--cb_explore_adf --explore_eval -q ua --quiet -d {sys.argv[1]}").finish()
