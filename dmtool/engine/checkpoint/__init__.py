"""Keeps the results of finished tasks in a folder, so that a run that was killed can continue.

A checkpoint is a cache, with a file for each task. `fingerprint` names that file after all that the task's result
depends on, so nothing else has to say whether the inputs or the settings have changed. `plain_data` turns a result into
JSON and arrays, and `pieces` writes those with a checksum.
"""

from dmtool.engine.checkpoint.pieces import Checkpoint, CheckpointEntry, run_or_restore

__all__ = ["Checkpoint", "CheckpointEntry", "run_or_restore"]
