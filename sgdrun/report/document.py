"""The report's source, from its title to the commands that reproduce it."""

from sgdrun.figures.lab import setting_text
from sgdrun.report import accuracy, speed, verdicts
from sgdrun.report.accuracy import finding, title_of
from sgdrun.report.markup import PREAMBLE, escape, heading, paragraph
from sgdrun.store.replicates import value_text
from sgdrun.studies.bench import ENGINES, Timings
from sgdrun.studies.lab import SEARCHED_RUNS, Lab, Search
from sgdrun.text import metric_text

LOSSES = {
    "softmax": "the cross-entropy of softmax regression",
    "logistic": "the logistic loss",
    "least-squares": "the squared error",
}
FORMULAS = """\
$ f(W) = 1/n sum_(i=1)^n ell(W x_i, y_i) + gamma/2 norm(W)^2, quad quad
  W <- W - alpha (1/B sum_(i in "batch") nabla ell(W x_i, y_i) + gamma W). $"""
COMMANDS = """\
```
sgdrun init      # outside a checkout: writes configs/
sgdrun train configs/alg1.yaml configs/alg2.yaml configs/alg3.yaml configs/alg4.yaml
sgdrun sweep configs/sweep.yaml
sgdrun bench
sgdrun report    # runs whatever is missing; `make report` in a checkout
```"""


def _data_name(lab: Lab) -> str:
    name = value_text("data", lab.standard["alg1"].config["data"])
    return "MNIST" if name == "mnist" else name


def _search_in_brief(search: Search) -> str:
    (best, verdict), (early, early_verdict) = finding(search), finding(search, search.half)
    if best and verdict == "lower":
        errors = (
            metric_text(s.mean("train_error"), s.is_share("train_error")) for s in (search.baseline, best)
        )
        first = f"{setting_text(best)} lowers the training error from {' to '.join(errors)}"
    else:
        first = (
            f"the search found nothing {'' if verdict == 'higher' else 'clearly '}better than the standard"
            " setting"
        )
    who = setting_text(early) if early and early_verdict != "higher" else "no setting tried"
    second = f"{who} {'beats' if early_verdict == 'lower' else 'matches'} the standard run in half the epochs"
    return f"For {title_of(search.name)}, {first}, and {second}."


def _summary(lab: Lab, timings: Timings) -> list[str]:
    first = lab.standard["alg1"]
    ranges = {}
    for metric in ("train_error", "test_error"):
        means = [setting.mean(metric) for setting in lab.replicated.values()]
        ranges[metric] = " to ".join(metric_text(end(means), first.classifies) for end in (min, max))
    gaps = [
        verdicts.speed(runs[3], runs[0]) for runs in (speed.runs_on(timings, engine) for engine in ENGINES)
    ]
    return [
        heading("Summary"),
        paragraph(
            f"We trained a linear model on {_data_name(lab)} with four kinds of stochastic gradient descent"
            " (SGD): single examples or minibatches, drawn at random or taken in stored order.",
            f"After {first.config['epochs']} epochs they reach a training error of {ranges['train_error']}"
            f" and a test error of {ranges['test_error']}.",
            *map(_search_in_brief, lab.searches),
            f"Sequential minibatch SGD is {gaps[0]} random single-example SGD on the NumPy engine, and"
            f" {gaps[1]} it on the compiled engine.",
        ),
    ]


def _method(lab: Lab) -> list[str]:
    record = lab.standard["alg1"].record
    return [
        heading("Method"),
        paragraph(
            f"The data has n = {record.rows['train']:,} training and {record.rows['test']:,} test examples of"
            f" {record.features:,} features. The loss ℓ is {LOSSES[record.config['model']]}, with an L2"
            f" penalty of strength γ = {record.config['gamma']:g}. From W = 0, each update follows the"
            " gradient of B examples with step size α:"
        ),
        FORMULAS,
        paragraph(
            "Algorithms 1 and 2 take one example per update, and Algorithms 3 and 4 a minibatch. Algorithms 1"
            " and 3 draw uniformly with replacement; 2 and 4 scan the data in stored order. An epoch is n"
            " examples for all four. A difference between two means is called lower or higher only if it"
            " exceeds their standard deviations over seeds, added in quadrature. A point is one percentage"
            " point."
        ),
    ]


def _reproduction(lab: Lab, timings: Timings) -> list[str]:
    machine, record = timings.machine, lab.standard["alg1"].record
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    return [
        heading("Machine, versions and commands"),
        paragraph(
            f"The timings were taken on {machine['cpu']} ({machine['cores']} cores, {machine['system']}) with"
            f" numpy {machine['numpy']} and numba {machine['numba']}.",
            f"The errors come from the {record.engine} engine in {record.config['dtype']}, with {versions}.",
            f"The standard runs are {', '.join(run.dir.name for run in lab.standard.values())}.",
            (
                "MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0)."
                if _data_name(lab) == "MNIST"
                else ""
            ),
            "These commands reproduce the study:",
        ),
        COMMANDS,
    ]


def source(lab: Lab, timings: Timings) -> str:
    blocks = [
        PREAMBLE,
        (
            '#align(center, text(17pt, weight: "bold")[Stochastic gradient descent on'
            f" {escape(_data_name(lab))}])"
        ),
        *_summary(lab, timings),
        *_method(lab),
        *accuracy.standard_runs(lab),
    ]
    searches = {search.name: search for search in lab.searches}
    for name in SEARCHED_RUNS:
        blocks += (
            accuracy.search_section(searches[name])
            if name in searches
            else [
                heading(f"Other settings of {title_of(name)}"),
                paragraph(
                    "The search found nothing better: configs/sweep.yaml tries no other step size or batch"
                    f" size for {name}.yaml."
                ),
            ]
        )
    blocks += [
        *accuracy.explored_settings(lab),
        *speed.runtimes(timings),
        *speed.explanation(timings),
        *_reproduction(lab, timings),
    ]
    return "\n\n".join(blocks) + "\n"
