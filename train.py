"""Train from a checkout; the same as `varicast train`. See `python train.py --help`."""

import sys

from varicast.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
