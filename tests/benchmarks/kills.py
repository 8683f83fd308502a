"""Send SIGKILL to each job at random times, and check after each that no data is lost."""

import argparse
import os
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # Set before importing torch, whose thread pools do not survive a fork.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    from tests.support.crash_harness import kill_all_jobs

    start = time.monotonic()
    print("| Job | Killed mid-job | Of those, mid-write | Finished first and repeated |")
    print("|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        for job, counts in kill_all_jobs(Path(directory).resolve(), options.kills, options.seed):
            print(
                f"| {job} | {counts.delivered} | {counts.during_write} | {counts.missed} |",
                flush=True,
            )
    print(f"\nNothing was lost in {options.kills} kills, in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
