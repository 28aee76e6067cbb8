"""The tutorial's picture of a link function: `python scripts/draw_link.py FILE.png`."""

import sys

import numpy as np
from matplotlib.figure import Figure

hearing, values = np.array([[0.85, 0.15], [0.15, 0.85]]), np.array([10, -100])
left = np.linspace(0, 1, 11)
beliefs = np.stack([left, 1 - left], axis=1)
link, averages = np.linalg.solve(hearing, values), hearing @ values

figure = Figure(figsize=(6.4, 3.2), layout="constrained")
axes = figure.subplots()
axes.plot(left, beliefs @ values, color="black", label="The true value")
axes.plot(left, beliefs @ hearing @ link, "o", color="#0072b2", label="Predicted by the link")
axes.plot(left, beliefs @ hearing @ averages, "s", color="#d55e00", label="By average returns")
axes.set(xlabel="Chance that the tiger is on the left", ylabel="Value of opening the right door")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig(sys.argv[1], dpi=110)
