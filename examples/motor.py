"""A simulated motor's log, for docs/guides/firmware.md: python motor.py plan.csv > motor.csv

The current follows the voltage in 4 ms, and the speed the current in 50 ms, at 250 rpm a volt.
"""

import csv
import random
import sys
from pathlib import Path

random.seed(0)
drive = speed = 0.0
print("Time (ms),rpm,volts")
for row in csv.DictReader(Path(sys.argv[1]).read_text().splitlines()):
    volts = float(row["volts"])
    print(row["tick"], round(random.gauss(speed, 3.0), 1), volts, sep=",")
    drive += (250.0 * volts - drive) / 4
    speed += (drive - speed) / 50 + random.gauss(0.0, 0.3)
