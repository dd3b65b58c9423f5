"""A stand-in for your own inference script: python infer.py LIST OUTPUTS"""

import csv
import shutil
import sys
from pathlib import Path

listing, outputs = map(Path, sys.argv[1:])
outputs.mkdir(exist_ok=True)
with listing.open(encoding="utf-8") as file:
    for row in csv.DictReader(file):
        mixture, enrollment = listing.parent / row["mixture"], listing.parent / row["enrollment"]
        shutil.copy(mixture, outputs / f"{row['id']}.wav")  # your model goes here
