"""POPGym's 42 tasks, and what has been published on them. Triples are Easy, Medium and Hard."""

LEVELS = ("Easy", "Medium", "Hard")
GAMES = {
    "Autoencode": ((103, 207, 311), (0.53, 0.46, -0.45)),
    "Battleship": ((64, 100, 144), (-0.23, None, None)),
    "Concentration": ((104, 208, 104), (0.82, None, -0.83)),
    "CountRecall": ((51, 103, 207), (0.509, -0.519, -0.470)),
    "HigherLower": ((51, 103, 155), (0.529, 0.513, 0.509)),
    "MineSweeper": ((14, 30, 54), (0.693, 0.018, None)),
    "MultiarmedBandit": ((200, 400, 600), (0.631, 0.598, 0.574)),
    "NoisyPositionOnlyCartPole": ((200, 200, 200), (0.995, 0.659, 0.404)),
    "NoisyPositionOnlyPendulum": ((200, 200, 200), (0.894, None, None)),
    "PositionOnlyCartPole": ((200, 400, 600), (1.0, 1.0, 1.0)),
    "PositionOnlyPendulum": ((200, 150, 100), (0.913, None, None)),
    "RepeatFirst": ((51, 415, 831), (1.0, 1.0, 0.969)),
    "RepeatPrevious": ((51, 103, 155), (None, 0.79, 0.75)),
    "VelocityOnlyCartpole": ((200, 400, 600), (None, None, None)),
}
"""The longest episodes, for POPGym registers no time limits, and the best scores that were found.

Those are second-hand: from Table 3 of Morad et al. (2023), or read off R2I's plot.
"""
HORIZONS, PUBLISHED = (
    {game + level: GAMES[game][part][i] for game in GAMES for i, level in enumerate(LEVELS)}
    for part in range(2)
)
BUILT_ON = (
    *("Autoencode", "Battleship", "Concentration", "CountRecall"),
    *("MineSweeper", "MultiarmedBandit", "RepeatPrevious"),
)
"""The games on which the memory's parts were designed."""
