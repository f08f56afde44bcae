"""Compares `train --horizon` with the seasonal naive forecast, statsforecast's AutoETS and LightGBM on lags.

    python bench/forecast.py FOLDER --train ./train [--sets m4-hourly,tourism] [--peers] [-- more flags for train]

FOLDER holds Hourly- and Weekly-{train,test}.csv of the M4 competition (Makridakis et al., 2020),
ETTh1.csv (Zhou et al., 2021), and tourism.csv, air_passengers.csv, peyton_manning.csv and m5_sales_exog_small.csv
of Nixtla/transfer-learning-time-series.
The last horizon of each series is kept from every method. It needs pandas, and for --peers statsforecast and lightgbm.
"""

import argparse
import io
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd

Values: TypeAlias = npt.NDArray[np.float64]


@dataclass
class Problem:
    """Series that end at the same time, with their last horizon."""

    series: list[Values]
    horizon: int
    season: int
    step: str
    end: str = "2020-01-01"

    def histories(self) -> list[Values]:
        return [values[: -self.horizon] for values in self.series]

    def truth(self) -> Values:
        return np.array([values[-self.horizon :] for values in self.series])

    def mase(self, forecasts: Values, every: int = 1) -> float:
        scales = [np.nanmean(np.abs(y[self.season :] - y[: -self.season])) for y in self.histories()[::every]]
        return float(np.mean(np.nanmean(np.abs(forecasts - self.truth()[::every]), axis=1) / scales))


def m4(folder: Path, name: str) -> list[Values]:
    train, test = (pd.read_csv(folder / f"{name}-{part}.csv", index_col=0).to_numpy() for part in ("train", "test"))
    return [np.concatenate([past[~np.isnan(past)], future]) for past, future in zip(train, test, strict=True)]


def grouped(path: Path, keys: list[str], label: str) -> list[Values]:
    return [rows[label].to_numpy(float) for _, rows in pd.read_csv(path).groupby(keys)]


def load(folder: Path, name: str) -> Problem:
    match name:
        case "m4-hourly":
            return Problem(m4(folder, "Hourly"), 48, 24, "h")
        case "m4-weekly":
            return Problem(m4(folder, "Weekly"), 13, 1, "W")
        case "tourism":
            return Problem(grouped(folder / "tourism.csv", ["Region", "Purpose"], "Trips"), 8, 4, "QS", "2017-10-01")
        case "m5":
            return Problem(grouped(folder / "m5_sales_exog_small.csv", ["unique_id"], "y"), 28, 7, "D", "2016-05-22")
        case "air":
            return Problem(
                [pd.read_csv(folder / "air_passengers.csv")["value"].to_numpy(float)], 12, 12, "MS", "1960-12-01"
            )
        case "ett":
            return Problem(
                list(pd.read_csv(folder / "ETTh1.csv", index_col=0).to_numpy().T), 48, 24, "h", "2018-06-26 19:00"
            )
    views = pd.read_csv(folder / "peyton_manning.csv", index_col=0, parse_dates=True)["value"].asfreq("D")
    return Problem([views.to_numpy(float)], 28, 7, "D", str(views.index[-1]))


def ours(p: Problem, train: str, flags: list[str]) -> tuple[Values, float, float, str]:
    """Returns the forecasts, the share of values inside the band, the seconds, and the backtests' result."""
    times = pd.date_range(end=p.end, periods=max(map(len, p.series)), freq=p.step)[: -p.horizon]
    table = pd.concat(
        pd.DataFrame({"series": i, "time": times[-len(y) :], "y": y}) for i, y in enumerate(p.histories())
    )
    with tempfile.TemporaryDirectory() as folder:
        table.dropna().to_csv(f"{folder}/series.csv", index=False)
        start = time.perf_counter()
        command = [
            train,
            "--data",
            f"{folder}/series.csv",
            "--label",
            "y",
            "--series",
            "series",
            "--horizon",
            str(p.horizon),
        ]
        log = subprocess.run(
            [*command, "--logdir", f"{folder}/run", *flags], check=True, capture_output=True, text=True
        )
        text = subprocess.check_output([train, "predict", f"{folder}/run", "--format", "csv"], text=True)
        seconds = time.perf_counter() - start
    rows = pd.read_csv(io.StringIO(text))
    middle, low, high = (rows[name].to_numpy().reshape(-1, p.horizon) for name in ("y", "y_q10", "y_q90"))
    inside = ((low <= p.truth()) & (p.truth() <= high))[~np.isnan(p.truth())].mean()
    lines = (log.stdout + log.stderr).splitlines()
    return middle, float(inside), seconds, " ".join(line for line in lines if line.startswith(("Test:", "Baseline:")))


def filled(p: Problem) -> list[Values]:
    return [pd.Series(y).interpolate().to_numpy() for y in p.histories()]


def naive(p: Problem) -> Values:
    return np.array([np.resize(y[-p.season :], p.horizon) for y in filled(p)])


def auto_ets(p: Problem, every: int) -> Values:
    from statsforecast.models import AutoETS

    return np.array(
        [AutoETS(season_length=p.season).forecast(y[-1000:], p.horizon)["mean"] for y in filled(p)[::every]]
    )


def lightgbm_on_lags(p: Problem) -> Values:
    """One model for all series forecasts a step at a time, from lags scaled by their own mean and deviation."""
    import lightgbm

    lags = np.array(
        sorted(
            {
                *range(1, max(p.season, 12) + 2),
                *(p.season * k for k in range(1, 8) if p.season * k <= 24 or p.season != 12),
            }
        )
    )
    reach, most_rows = int(lags.max()), 100_000

    def features(windows: Values) -> tuple[Values, Values, Values]:
        x = windows[:, reach - lags]
        mean, spread = x.mean(axis=1), x.std(axis=1) + 1e-6
        return (x - mean[:, None]) / spread[:, None], mean, spread

    rows = np.concatenate(
        [np.lib.stride_tricks.sliding_window_view(y, reach + 1)[-most_rows // len(p.series) :] for y in filled(p)]
    )
    rows = rows[rows[:, reach - lags].std(axis=1) > 0]
    x, mean, spread = features(rows)
    settings = {"objective": "l1", "learning_rate": 0.1, "verbose": -1, "num_threads": 1}
    model = lightgbm.train(settings, lightgbm.Dataset(x, (rows[:, -1] - mean) / spread), 300)
    recent = np.array([y[-reach:] for y in filled(p)])
    for _ in range(p.horizon):
        x, mean, spread = features(recent[:, -reach:])
        recent = np.column_stack([recent, mean + spread * np.asarray(model.predict(x, num_threads=1))])
    return recent[:, reach:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", default="train")
    parser.add_argument("--sets", default="m4-hourly,tourism,air,m4-weekly,ett,m5,wikipedia")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument(
        "--most-ets", type=int, default=40, help="AutoETS is slow, so the peers are compared on about this many series"
    )
    parser.add_argument("flags", nargs="*")
    args = parser.parse_intermixed_args()
    for name in args.sets.split(","):
        p = load(args.folder, name)
        forecasts, inside, seconds, backtests = ours(p, args.train, args.flags)
        print(
            f"{name}: MASE {p.mase(forecasts):.3f}, naive {p.mase(naive(p)):.3f}, "
            f"{inside:.0%} in the band, {seconds:.1f} s | {backtests}",
            flush=True,
        )
        if args.peers:
            every, trees = max(len(p.series) // args.most_ets, 1), lightgbm_on_lags(p)
            print(
                f"  LightGBM {p.mase(trees):.3f}; on {len(p.series[::every])} series: "
                f"ours {p.mase(forecasts[::every], every):.3f}, "
                f"AutoETS {p.mase(auto_ets(p, every), every):.3f}, LightGBM {p.mase(trees[::every], every):.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
