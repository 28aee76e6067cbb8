import csv
import html.parser
import json

import numpy as np
import pytest
import scipy.stats

from jaxpoac.formats.runs import sweep_folders as folders
from jaxpoac.report import aggregates, figures, summaries
from jaxpoac.report.aggregates import aggregate
from jaxpoac.report.comparisons import comparisons
from jaxpoac.report.labels import short_names
from jaxpoac.report.tables import with_interval
from jaxpoac.sweep import load_sweep, write_report

# Markup for a page, a spreadsheet, a terminal and Matplotlib, in one name.
NAME = '=1+1,"<b>[red]$\\nope{$\x1b.npz'


@pytest.fixture
def made_up(tmp_path):
    """A two-axis grid sweep of four seeds, with values 0, 1, 2 and 9 times the radius."""
    points = {
        f"p{index}": {
            "settings": {"env": env, "radius": radius, "steps": 400},
            "learning_rounds": 3,
            "pairs": 1000,
            "value_note": "<b>Clipped." if env == "lock" else None,
        }
        for index, (env, radius) in enumerate([(NAME, 1), (NAME, 2), ("lock", 1), ("lock", 3)])
    }
    manifest = {"keys": ["env", "radius"], "seeds": [0, 1, 2, 3], "points": points, "launches": []}
    folders.write_manifest(tmp_path, manifest)
    rows = [
        dict.fromkeys(folders.OUTCOMES, 0)
        | {
            "run": f"{name}-{seed}",
            "point": name,
            "seed": seed,
            "policy_bytes": 0,
            "policy_checksum": "",
        }
        | {"value": value * point["settings"]["radius"], "reference_value": 2, "status": "ok"}
        for name, point in points.items()
        for seed, value in enumerate([0, 1, 2, 9])
    ]
    curves = dict.fromkeys(folders.CURVES, np.tile([100.0, 200, 300, 400], (16, 1)))
    curves["survivors"] = np.tile([500, 0, np.nan, np.nan], (16, 1))
    (tmp_path / "batches").mkdir()
    folders.write_batch(tmp_path, rows, curves)
    folders.Table(tmp_path, manifest).add(rows)
    return tmp_path


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_holds_every_figure_and_names_stay_text(say, made_up):
    status, out, _ = say("report", made_up, "--reference", f"{NAME}=-3")
    page, escaped = Page(made_up / "report" / "index.html"), NAME.replace("\x1b", "\\x1b")
    assert status == 0 and escaped in out
    assert "lock: <b>Clipped." in page.texts and "Clipped" in out
    assert escaped in page.texts and "b" not in page.tags
    assert len(page.links) == 4 and all(link.startswith("data:image/png") for link in page.links)
    for name in ("curves", "values", "heat-map", "feasible-set"):
        assert (made_up / "report" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (made_up / "report" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    with (made_up / "results.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["env"] == f"'{NAME}"


def test_the_figures_show_the_statistics(made_up):
    points = summaries.summarise(load_sweep(made_up))
    assert [point.success.centre for point in points] == [0.5, 0.75, 0.5, 0.75]
    assert summaries.summarise(load_sweep(made_up), target=9)[0].success.centre == 0.25
    drawn = {name: figure for name, _, figure in figures.pictures(points, ["env", "radius"])}
    cells = drawn["heat-map"].axes[0].images[0].get_array().filled(np.nan)
    np.testing.assert_array_equal(cells, [[1.5, 3, np.nan], [1.5, np.nan, 4.5]])
    shrinking = drawn["feasible-set"].axes[0].lines[0].get_xydata()
    np.testing.assert_array_equal(shrinking, [[0, 1000], [100, 500], [200, 0], [300, 0]])


def test_a_long_curve_is_averaged_in_spans(made_up, monkeypatch):
    monkeypatch.setattr(summaries, "_MOST_POINTS", 2)
    point = summaries.summarise(load_sweep(made_up))[0]
    assert (point.steps.tolist(), point.returns.centre.tolist()) == ([200, 300], [150, 300])


def test_failed_runs_count_only_against_success(say, finished):
    points = json.loads(say("report", finished, "--json")[1])["points"]
    values = [row["value"] for row in load_sweep(finished).rows]
    assert points[0]["mean"] == pytest.approx(np.mean(values[:3]))
    assert [point["failed"] for point in points] == [0, 0, 3]
    assert points[2]["mean"] is None and points[2]["success"][0] == 0


def test_an_unfinished_sweep_says_so(interrupt, tmp_path):
    page = write_report(interrupt(tmp_path, done=2)).files[0]
    for path in (page, page.with_name("table.tex")):
        text = path.read_text("utf-8")
        assert "Unfinished sweep: 2 runs finished, and 7 to go" in text and "2 of 3" in text


def test_tables_hold_the_statistics_and_names_stay_text(made_up):
    folder = write_report(made_up).files[0].parent
    with (folder / "table.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["env"], first["mean"], first["iqm"]) == (f"'{NAME}", "3.0", "1.5")
    escaped = r"\textless{}b\textgreater{}[red]\$\textbackslash{}nope\{\$"
    assert escaped in (folder / "table.tex").read_text("utf-8")


def test_scores_are_aggregated_over_the_tasks_that_every_learner_ran(made_up):
    points = summaries.summarise(load_sweep(made_up))
    assert aggregate(points, ["env", "radius"]) == []
    points[3] = points[3]._replace(names=points[3].names | {"radius": 2})
    first, second = aggregate(points, ["env", "radius"])
    # The values are halved: 0, 1, 2, 9 twice for the first, and those times 2 and 3 for the second.
    assert (first.name, first.tasks, first.iqm.centre, first.mean.centre) == (
        "radius 1",
        2,
        0.75,
        1.5,
    )
    assert (second.iqm.centre, second.mean.centre) == (1.875, 3.75)
    assert second.mean.low < 3.75 < second.mean.high


def test_curves_show_the_uniform_and_best_values(made_up):
    points = [point._replace(uniform=-50.0) for point in summaries.summarise(load_sweep(made_up))]
    figure = next(figures.pictures(points, ["env", "radius"])).figure
    assert [line.get_ydata()[0] for line in figure.axes[0].lines[-2:]] == [2, -50]
    assert {"Uniform policy", "Best known value"} < {t.get_text() for t in figure.legends[0].texts}


def test_paths_keep_only_the_folders_that_tell_them_apart():
    names = {
        "/data/small/tag.POMDP": "small/tag.POMDP",
        "/data/large/tag.POMDP": "large/tag.POMDP",
        "/data/large/mit.POMDP": "mit.POMDP",
        "python:/code/mazes.py:make": "mazes.py:make",
        "gymnasium:ALE/Pong-v5": "gymnasium:ALE/Pong-v5",
        "lock:horizon=3": "lock:horizon=3",
    }
    assert short_names(names) == names


def test_the_interquartile_mean_drops_whole_runs_from_each_row():
    rows = np.array([[100, 1, 2, 6, -50], [0, 0, 0, 3, 9]])
    assert summaries.interquartile_mean(rows).tolist() == [3, 1]


def test_ten_successes_of_ten_are_no_certainty():
    assert summaries.share(10, 10) == pytest.approx((1, 10 / (10 + 1.959964**2), 1))


@pytest.mark.parametrize("seeds", [2, 3, 4, 5, 60])
def test_intervals_cover_the_truth_as_often_as_they_claim(seeds):
    samples = np.random.default_rng(0).normal(size=(seeds, 600))
    _, low, high = summaries.mean_interval(samples)
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.98
    _, low, high = np.array([summaries.iqm_interval(column) for column in samples.T]).T
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.98


def test_scores_across_tasks_are_covered_with_three_seeds():
    samples = np.random.default_rng(0).normal(size=(100, 2, 3)) * [[1], [0.01]]
    _, low, high = np.array([aggregates._across("", [*tasks]).mean for tasks in samples]).T
    assert 0.9 < np.mean((low < 0) & (high > 0)) < 1


def test_one_seed_gives_no_interval():
    assert with_interval(summaries.iqm_interval(np.array([2.5])), "g") == "2.5"
    assert np.isnan(summaries.mean_interval(np.ones((1, 2))).low).all()


def test_rounds_that_end_no_episode_leave_no_gap(made_up):
    sweep = load_sweep(made_up)
    for seed, curve in enumerate([[1, np.nan, 3], [3, np.nan, np.nan]] * 2):
        sweep.curves[f"p0-{seed}"]["measured_return"] = np.array([*curve, 0])
    assert summaries.summarise(sweep)[0].returns.centre.tolist() == [2, 2.5, 3]
    for row in sweep.rows:
        row["status"] = "nonfinite-reward" if row["seed"] % 2 else "ok"
    assert summaries.summarise(sweep)[0].returns.centre.tolist() == [2, 2, 3]


def test_the_chance_that_one_setting_beats_another_is_that_of_mann_and_whitney(made_up):
    points = summaries.summarise(load_sweep(made_up))
    points[3] = points[3]._replace(names=points[3].names | {"radius": 2}, failed=4)
    first, second, both = comparisons(points, ["env", "radius"])
    wins = scipy.stats.mannwhitneyu([0, 2, 4, 18], [0, 1, 2, 9]).statistic / 16
    losses = scipy.stats.mannwhitneyu([0, 1, 2, 9], [0, 3, 6, 27, -1, -1, -1, -1]).statistic / 32
    assert (first.first, first.second, first.chance.centre) == ("radius 2", "radius 1", wins)
    assert (second.task, second.first, second.chance.centre) == ("lock", "radius 1", losses)
    assert (both.first, both.chance.centre) == ("radius 1", (1 - wins + losses) / 2)
    assert first.chance.low < 0.5


def test_a_users_references_are_drawn_or_refused(say, made_up):
    points = summaries.summarise(load_sweep(made_up))
    figure = next(figures.pictures(points, ["env", "radius"], (), {"_$Human": 700})).figure
    assert all(panel.get_ylim()[1] > 700 for panel in figure.axes)
    assert "_$Human: 700" in {text.get_text() for text in figure.legends[0].texts}
    for bad in (["a=b"], ["nan"], ["1", "--reference", "2"]):
        status, _, error = say("report", made_up, "--reference", *bad)
        assert status == 2 and "reference" in error
