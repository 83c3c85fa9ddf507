"""Rewrites the tables and pictures of docs/benchmarks.md from results/.

A table follows a comment that names the function below which makes it.
"""

import json
import re
from statistics import median

import matplotlib.pyplot as plt
from honesty_table import honesty_table
from quality import error_ratios
from timing import RESULTS

DOCS = RESULTS.parent.parent / "docs"
WORKLOADS = {
    "ridge": ("Ridge, 50 strengths", "RidgeCV"),
    "ridge_standardized": ("Ridge with z-scores", "RidgeCV"),
    "lasso": ("Lasso, 100 strengths", "LassoCV"),
    "wide_lasso": ("Wide lasso, 50 strengths", "skglm"),
    "logistic": ("Logistic, 20 strengths", "LogisticRegressionCV"),
    "knn": ("k-NN, 25 values of k", "GridSearchCV"),
    "exact_neighbours": ("Exact 10 neighbours", "faiss"),
    "kmeans": ("k-means, 64 clusters", "KMeans"),
    "network 64-128-128-10": ("Network 64-128-128-10", "PyTorch"),
    "network 784-256-256-10": ("Network 784-256-256-10", "PyTorch"),
    "autodiff chain": ("Gradient of a chain", "autograd"),
}
SYSTEMS = {"fivefold": "fivefold", "flaml": "FLAML", "autogluon": "AutoGluon"}
YARDSTICK = "autogluon 60"
ASIDES = {
    "quantile": "{below:.0%} of rows below; the peer's {peer_below:.0%}",
    "monotonic": "{wrong_steps} wrong steps",
    "exposure": "Predicts {total:.1%} of the claims",
    "costs": "",
    "additive": "{seconds:.0f} s",
    "refit": "{seconds:.1f} s against {peer_seconds:.1f}",
}


def results(file):
    return json.loads((RESULTS / f"{file}.json").read_text())


def short(value, figures=3):
    return f"{value:,.0f}" if abs(value) >= 10 ** (figures - 1) else f"{value:#.{figures}g}"


def run_name(run):
    system, budget = run.split()
    return f"{SYSTEMS[system]} {budget} s"


def races(chosen):
    yield (
        "Workload",
        "Peer",
        "Ours, s",
        "Peer, s",
        "Times as fast",
        "Products",
        "Input, MB",
        "Peak, MB",
    )
    for name, race in results("speed").items():
        workload, _, table = name.removesuffix(" x10").partition(" on ")
        if chosen(name):
            title, peer = WORKLOADS[workload]
            yield (
                title + (f", on `{table}`" if table else ""),
                peer + " †" * ("peer_extrapolated_from" in race),
                *(short(race[key]) for key in ("ours", "peer", "ratio")),
                *(
                    short(race[k], 2) if k in race else ""
                    for k in ("product", "input_mb", "peak_mb")
                ),
            )


def speed():
    return races(lambda name: name in WORKLOADS)


def tenfold():
    return races(lambda name: name.endswith(" x10"))


def real():
    return races(lambda name: " on " in name)


def ratios(ours, peer):
    runs = results("quality")
    return error_ratios(runs[ours], runs[peer])


def medians():
    yield "Ours", "Peer", "Median", "Tables won", "Worst"
    pairs = [(10, "flaml 10"), (10, "flaml 60"), (10, YARDSTICK), (60, "flaml 60"), (60, YARDSTICK)]
    for budget, peer in pairs:
        found = ratios(f"fivefold {budget}", peer)
        worst, won = max(found, key=found.get), sum(ratio < 1 for ratio in found.values())
        yield (
            f"{budget} s",
            run_name(peer),
            f"{median(found.values()):.3f}",
            f"{won} of {len(found)}",
            f"{found[worst]:.2f} (`{worst}`)",
        )


def errors():
    every = results("quality")
    runs = {
        run: every[run] for run in ("fivefold 10", "fivefold 60", "flaml 10", "flaml 60", YARDSTICK)
    }
    yield "Table", *map(run_name, runs)
    for table in runs[YARDSTICK]:
        yield f"`{table}`", *(short(run[table]["error"], 4) for run in runs.values())
    yield (
        "Longest call, s",
        *(f"{max(t['seconds'] for t in r.values()):.1f}" for r in runs.values()),
    )


def ingredients():
    yield "The model", "Tables", "Mean", "Most"
    for name, found in sorted(results("ingredients").items(), key=lambda pair: -pair[1]["mean"]):
        yield (
            name.capitalize().replace("tpe", "TPE"),
            found["tables"],
            f"{found['mean']:.4f}",
            f"{found['most']:.3f}",
        )


def large_tables():
    yield "Table", "Budget, s", "Took, s", "Trials", "Peak of the process, GB"
    for name, job in results("main_job").items():
        if "budget" in job:
            yield (
                name.replace(" x ", " × "),
                job["budget"],
                f"{job['seconds']:.1f}",
                job["trials"],
                f"{job['peak_gb']:.1f}",
            )


def profile():
    yield "Table", "In trials", "Cores busy"
    for name, shares in results("main_job").items():
        if "fitting" in shares:
            yield f"`{name.split()[-1]}`", f"{shares['fitting']:.0%}", f"{shares['busy']:.0%}"


def waits():
    job = results("main_job")
    yield "What", "Seconds"
    for what, seconds in {
        "`fivefold --help`": job["starting"]["help"],
        "`fivefold predict`, ten rows": job["starting"]["predict ten rows"],
        "Importing the libraries that it needs, alone": job["starting"]["import its libraries"],
        "Compiling kernels in the first `fit` on a machine": job["starting"][
            "added by the first run"
        ],
        "A loaded model of `adult` (budget 10), 100,000 rows": job["adult"]["100,000 rows"],
        "The same, one row": job["adult"]["one row"],
        "`explore` of `adult`, once imported": job["adult"]["explore"],
        "24 trials of `telco_churn` on two threads": job["dask"]["local"],
        "The same on two local Dask workers": job["dask"]["remote"],
        "Added to a trial by running it on a worker": job["dask"]["a trial"],
    }.items():
        yield what, short(seconds, 2)


def budgets():
    yield "Problem", "Took, s", "Trials", "Metric", "Score", "A constant's", "Warnings"
    for name, run in results("budget").items():
        scores = short(run["score"]), short(run["constant"])
        warned = ", ".join(f"`{code}`" for code in run["warnings"].split())
        yield name, f"{run['seconds']:.1f}", run["trials"], f"`{run['metric']}`", *scores, warned


def open_search():
    yield "Case", "Table", "Ours", "Peer", "Ours ÷ peer", "Also"
    found = results("open_search")
    for name, run in found.items():
        case, table = name.split(": ")
        if case not in ASIDES:
            continue
        aside = ASIDES[case].format(**run)
        if case == "additive" and (ebm := found.get(f"ebm: {table}")):
            aside += f". EBM: {short(ebm['error'], 4)} in {ebm['seconds']:.0f} s"
        yield (
            case.capitalize(),
            table if " " in table else f"`{table}`",
            *(short(run[who], 4) for who in ("ours", "peer")),
            f"{run['ours'] / run['peer']:.3f}",
            aside,
        )


def reading():
    yield "", "Read, s", "Encode, s", "Memory, MB"
    for name, costs in results("reading").items():
        rows = f"{int(name.split()[0]):,} rows" if name != "ratio" else "Ratio"
        yield rows, *(short(cost, 2) for cost in costs.values())


def honesty():
    yield from honesty_table(results("honesty"))


def nist():
    yield tuple(results("nist"))
    yield tuple(f"{found['digits']:.1f}" for found in results("nist").values())


def learned():
    found = results("learned")
    yield "Task", "Result"
    yield (
        "`fit` on the first 1,674 of `sms_spam`, budget 10, `f1`",
        f"Matthews correlation {found.pop('sms_spam')['mcc']:.3f} on the rest",
    )
    for name, run in found.items():
        yield (
            f"One 256-256 network on `{name}`",
            f"Accuracy {run['accuracy']:.3f} in {run['seconds']:.0f} s",
        )


def reward():
    yield (
        "Environment, policy, optimiser",
        "Seeds",
        "Lowest return",
        "Random policy",
        "Longest run, s",
    )
    for name, runs in results("reward").items():
        yield (
            name,
            len(runs["returns"]),
            f"{min(runs['returns']):.0f}",
            f"{runs['random']:.0f}",
            f"{max(runs['seconds']):.1f}",
        )


def markdown(match):
    head, *rows = globals()[match[1]]()
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in (head, *rows)]
    return "".join([f"<!-- {match[1]} -->\n", lines[0], "|---" * len(head) + "|\n", *lines[1:]])


def save(name, ax, **labels):
    ax.set(**labels)
    ax.spines[["top", "right"]].set_visible(False)
    ax.minorticks_off()
    ax.figure.savefig(DOCS / "images" / name, dpi=110)


def draw_speed():
    _, ax = plt.subplots(figsize=(8, 3.8), layout="constrained")
    names = [name for name in WORKLOADS if name != "ridge_standardized"]
    found = [results("speed")[name]["ratio"] for name in names]
    titles = ["{} ({})".format(*WORKLOADS[name]) for name in names]
    bars = ax.barh(titles, [ratio - 1 for ratio in found], 0.65, left=1, color="#2563b0")
    ax.bar_label(bars, [f"{short(ratio, 2)}×" for ratio in found], padding=3)
    ax.axvline(1, color="#5d6877", linewidth=1)
    ax.set(xscale="log", xlim=(0.6, 1.5 * max(found)), ylim=(len(names) - 0.4, -0.6))
    ticks = [1, 3, 10, 30]
    save("speed.png", ax, xticks=ticks, xticklabels=ticks, xlabel="times as fast as the peer")


def draw_quality():
    _, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
    for (system, title), colour in zip(
        SYSTEMS.items(), ("#2563b0", "#d9711a", "#1a8f73"), strict=True
    ):
        points = sorted(
            (float(run.split()[1]), median(ratios(run, YARDSTICK).values()))
            for run in results("quality")
            if run.startswith(system)
        )
        ax.plot(*zip(*points, strict=True), "o-", color=colour, label=title)
    ax.axhline(1, color="#9aa4b1", linestyle="--", linewidth=1, zorder=0)
    ax.legend(frameon=False)
    ax.set(xscale="log", xlabel="budget, seconds", ylabel="median error ÷ AutoGluon's at 60 s")
    save("quality.png", ax, xticks=[1, 3, 10, 60], xticklabels=[1, 3, 10, 60])


if __name__ == "__main__":
    page = DOCS / "benchmarks.md"
    page.write_text(re.sub(r"<!-- (\w+) -->\n(?:\|.*\n)*", markdown, page.read_text()))
    draw_speed()
    draw_quality()
