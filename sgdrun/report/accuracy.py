"""The report's sections on errors: the standard runs, and the search for better settings."""

from sgdrun.figures.lab import ERRORS, setting_text
from sgdrun.report.markup import figure, heading, paragraph, table
from sgdrun.report.verdicts import Difference, difference, relation
from sgdrun.store.replicates import ALGORITHM_TITLES, Replicates, value_text
from sgdrun.studies.lab import Lab, Search
from sgdrun.text import counted, metric_text


def title_of(name: str) -> str:
    return f"Algorithm {name.removeprefix('alg')}"


def _against(first: Replicates, second: Replicates, metric: str, epoch: float | None = None) -> str:
    found = Difference(first.values(metric, epoch), second.values(metric, epoch))
    values = f"{first.summary(metric, epoch)} against {second.summary(metric, epoch)}"
    return f"{values}: {relation(found, first.is_share(metric))}"


def standard_runs(lab: Lab) -> list[str]:
    runs, first = lab.replicated, lab.standard["alg1"]
    rows = [
        [
            ALGORITHM_TITLES.get(setting.config["algorithm"], title_of(name)),
            *(value_text(key, setting.config[key]) for key in ("batch_size", "alpha")),
            f"{lab.standard[name].record.updates:,}",
            str(len(setting.finished)),
            setting.summary("train_error", 1),
            *(setting.summary(metric) for metric in ERRORS),
        ]
        for name, setting in runs.items()
    ]
    finals, is_share = [setting.mean("train_error") for setting in runs.values()], first.classifies
    rates = {name: runs[name].config["alpha"] / runs[name].config["batch_size"] for name in ("alg1", "alg3")}
    alike = 2 / 3 < rates["alg1"] / rates["alg3"] < 3 / 2
    return [
        heading("The four algorithms, epoch by epoch"),
        paragraph(
            f"Each run was evaluated at {len(first.curve['epoch'])} checkpoints on the whole training set and"
            f" the whole test set. The figures show seed {first.config['seed']}; the table gives the mean and"
            " standard deviation over seeds. Sequential order draws nothing, so it has no spread."
        ),
        figure("Training error of the four standard runs.", "train_error", width=84),
        figure("Test error of the four standard runs.", "test_error", width=84),
        table(
            "The standard runs: training error after one epoch, and both errors at the end.",
            ["Method", "B", "α", "Updates", "Seeds", "Epoch 1", "Training", "Test"],
            rows,
        ),
        paragraph(
            f"The four methods end with training errors from {metric_text(min(finals), is_share)} to "
            f"{metric_text(max(finals), is_share)}.",
            "Over one epoch every method uses the same number of gradients, and each of them moves the"
            f" weights by α/B times itself: {rates['alg1']:.2g} for Algorithm 1 and {rates['alg3']:.2g} for"
            " Algorithm 3.",
            (
                "These are close, so the methods should make similar progress per epoch, however many updates"
                " they take."
                if alike
                else (
                    "These differ, so the methods should not be expected to make the same progress per epoch."
                )
            ),
        ),
        paragraph(
            "Minibatches against single examples (Algorithm 3 against 1):",
            "after one epoch the training error is"
            f" {_against(runs['alg3'], runs['alg1'], 'train_error', 1)}.",
            f"At the end it is {_against(runs['alg3'], runs['alg1'], 'train_error')}.",
            f"The final test error is {_against(runs['alg3'], runs['alg1'], 'test_error')}.",
        ),
        paragraph(
            "Sequential against random order:",
            "with single examples the final training error is"
            f" {_against(runs['alg2'], runs['alg1'], 'train_error')}.",
            f"With minibatches it is {_against(runs['alg4'], runs['alg3'], 'train_error')}.",
        ),
    ]


def finding(search: Search, epoch: float | None = None) -> tuple[Replicates | None, str]:
    """The best other setting at `epoch`, and its verdict against the standard setting's end."""
    best = search.best(epoch)
    return best, difference(best, search.baseline, "train_error", epoch).verdict if best else "higher"


def _outcome(search: Search, epoch: float | None) -> str:
    (best, verdict), baseline = finding(search, epoch), search.baseline
    if best is None:
        return paragraph("The search found nothing better: every other setting diverged.")
    setting, standard = setting_text(best), f"the standard {setting_text(baseline)}"
    when = f"after {epoch or search.epochs:g} epochs"
    if epoch is None:
        claims = {
            "lower": f"{setting} beats {standard}, and is the best setting tried.",
            "higher": f"The search found nothing better than {standard}. The nearest is {setting}.",
        }
        claim = claims.get(
            verdict,
            f"The search found nothing clearly better than {standard}. The best other setting is {setting}.",
        )
    else:
        goal = (
            f"in {epoch:g} epochs {'than' if verdict == 'lower' else 'as'} {standard} does in {search.epochs}"
        )
        claims = {
            "lower": f"{setting} does better {goal}.",
            "higher": f"The search found nothing that does as well {goal}. The nearest is {setting}.",
        }
        claim = claims.get(verdict, f"{setting} does as well {goal}.")

    def compared(metric: str) -> str:
        words = relation(difference(best, baseline, metric, epoch), best.is_share(metric))
        return (
            f"{best.summary(metric, epoch)}, against {baseline.summary(metric)} for the standard"
            f" setting{ending}: {words}"
        )

    ending = f" after {search.epochs}" if epoch else ""
    return paragraph(
        claim,
        f"Its training error {when} is {compared('train_error')}.",
        f"Its test error {when} is {compared('test_error')}.",
        (
            f"At {epoch:g} epochs the standard setting's own test error is"
            f" {baseline.summary('test_error', epoch)}."
            if epoch
            else ""
        ),
    )


def _listed(search: Search, key: str) -> str:
    return ", ".join(
        value_text(key, value) for value in sorted({setting.config[key] for setting in search.tried})
    )


def _shape_of_search(search: Search) -> str:
    """Where the best step size lies among those tried at its batch size."""
    best = min(search.tried, key=lambda setting: setting.rank("train_error"))
    row = [setting for setting in search.tried if setting.config["batch_size"] == best.config["batch_size"]]
    if best is row[0] or best is row[-1]:
        return (
            f"The lowest error lies at an edge of the grid ({setting_text(best)}), so a wider search might"
            " find better."
        )
    ends = [s.summary("train_error") if not s.diverged else "divergence" for s in (row[0], row[-1])]
    return (
        f"The lowest error, {best.summary('train_error')} at {setting_text(best)}, lies inside the range of"
        f" step sizes. The smallest step gives {ends[0]}: small steps leave the weights short of the optimum"
        f" when the epochs are spent. The largest gives {ends[1]}: a constant step keeps the weights moving"
        " around the optimum, at a distance that grows with the step."
    )


def search_section(search: Search) -> list[str]:
    title, by_batch = title_of(search.name), len({s.config["batch_size"] for s in search.tried}) > 1
    shown = [search.baseline, *search.explored()] if by_batch else search.tried
    rows = [
        [
            setting_text(setting) + (" (standard)" if setting is search.baseline else ""),
            *(
                "diverged" if setting.diverged else setting.summary(metric, epoch)
                for epoch in (search.half, None)
                for metric in ERRORS
            ),
        ]
        for setting in shown
    ]
    seeds = max(len(setting.runs) for setting in search.others)
    single_draw = seeds == 1 and "sequential" not in search.baseline.config["algorithm"]
    return [
        heading(f"{'Batch size and step size' if by_batch else 'Step size'} of {title}"),
        paragraph(
            f"The step sizes tried were α = {_listed(search, 'alpha')}"
            + (f", with the batch sizes B = {_listed(search, 'batch_size')}." if by_batch else "."),
            f"Each of the {len(search.tried)} settings ran with {counted(seeds, 'seed')}.",
            "With one seed the spread is unknown, so small differences may be chance." if single_draw else "",
            "Settings are chosen by training error alone; test error is only reported.",
            _shape_of_search(search),
        ),
        figure(
            f"{title}: training error after {search.epochs} epochs for each setting tried.",
            f"{search.name}_search",
            width=84,
        ),
        table(
            f"{title}: errors after {search.half:g} and after {search.epochs} epochs.",
            [
                "Setting",
                *(
                    f"{name}, {epoch:g}"
                    for epoch in (search.half, search.epochs)
                    for name in ("Training", "Test")
                ),
            ],
            rows,
        ),
        heading(f"A lower error after {search.epochs} epochs", 2),
        _outcome(search, None),
        heading(f"The same error in {search.half:g} epochs", 2),
        _outcome(search, search.half),
    ]


def explored_settings(lab: Lab) -> list[str]:
    blocks = []
    for search in lab.searches:
        for index, setting in enumerate(search.explored(), 1):
            roles = [
                f"after {epoch or search.epochs:g} epochs"
                for epoch in (None, search.half)
                if search.best(epoch) is setting
            ]
            role = f"the best other setting {' and '.join(roles)}" if roles else "the runner-up"
            caption = (
                f"{title_of(search.name)} with {setting_text(setting)}, {role}: training error (left) and"
                " test error (right)."
            )
            blocks.append(figure(caption, *(f"{search.name}_setting{index}_{metric}" for metric in ERRORS)))
    return [heading("The explored settings beside their baselines"), *blocks] if blocks else []
