"""Sixteen small tasks, one skill each, and longer ones of credit over gaps."""

from benchmarks.field.skills import control, recall, searching, tracking
from benchmarks.field.skills.base import Mixed, Skill

SKILLS: dict[str, tuple[str, Skill]] = {
    "shell-game": ("Tracking swaps", tracking.ShellGame()),
    "hidden-chain": ("Filtering", tracking.HiddenChain()),
    "oscillator": ("Linear filtering", tracking.Oscillator()),
    "restless-bandit": ("Tracking by acting", tracking.RestlessBandit()),
    "paired-recall": ("Recall by content", recall.PairedRecall(values=4, pairs=8, repeats=False)),
    "wide-recall": ("Copying one of 32", recall.PairedRecall(values=32, pairs=4, repeats=True)),
    "mixed-n-back": ("Recall by lag, linearly mixed", Mixed(recall.NBack(), 40)),
    "tally": ("Counting", recall.Tally()),
    "mixed-tally": ("Counting, linearly mixed", Mixed(recall.Tally(), 24)),
    "inventory": ("Control with delays", control.Inventory()),
    "maintenance": ("Control with filtering", control.Maintenance()),
    "passive-t-maze": ("A cue 250 steps back", searching.TMaze(250, active=False)),
    "active-t-maze": ("Fetching a cue", searching.TMaze(50, active=True)),
    "key-to-door": ("Credit through other rewards", searching.KeyToDoor()),
    "dark-room": ("Searching, then returning", searching.DarkRoom()),
    "lock-with-static": ("Exploring beside noise", searching.LockWithStatic()),
}
GAPS: dict[str, tuple[int, Skill]] = {
    "key-to-door-2m": (2_000_000, searching.KeyToDoor()),
    "passive-250": (2_000_000, searching.TMaze(250, active=False, shows_arm=True)),
    "passive-1500": (10_000_000, searching.TMaze(1500, active=False, shows_arm=True)),
    "active-100": (4_000_000, searching.TMaze(100, active=True, shows_arm=True)),
    "active-250": (8_000_000, searching.TMaze(250, active=True, shows_arm=True)),
}
"""Each has its budget. Those of the T-mazes are at most what Ni et al. (2023) gave."""
