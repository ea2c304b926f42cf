"""JSON Lines to a clean file by datatrove's four MinHash stages, on two processes: dedup_datatrove.py INPUT OUTPUT"""

import subprocess
import sys
import tempfile

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    config = minhash.MinhashConfig(num_buckets=16, hashes_per_bucket=8, n_grams=5)
    with tempfile.TemporaryDirectory() as work:
        # A file a task.
        subprocess.check_call(f"mkdir {work}/in && split -n l/2 {sys.argv[1]} {work}/in/", shell=True)
        stages = [
            ([JsonlReader(f"{work}/in"), minhash.MinhashDedupSignature(f"{work}/signatures", config)], 2),
            ([minhash.MinhashDedupBuckets(f"{work}/signatures", f"{work}/buckets", config=config)], 16),
            ([minhash.MinhashDedupCluster(f"{work}/buckets", f"{work}/remove", config)], 1),
            (
                [
                    JsonlReader(f"{work}/in"),
                    minhash.MinhashDedupFilter(f"{work}/remove"),
                    JsonlWriter(f"{work}/out", compression=None),
                ],
                2,
            ),
        ]
        for number, (pipeline, tasks) in enumerate(stages):
            LocalPipelineExecutor(
                pipeline, tasks=tasks, workers=min(tasks, 2), logging_dir=f"{work}/logs{number}"
            ).run()
        subprocess.check_call(f"cat {work}/out/* > {sys.argv[2]}", shell=True)
