"""What a task's runs show: a ranking, the differences that are clear, why an arm is stuck, and what to try next."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, count

import numpy as np

from sb3_ou_explore.studies.metrics import CellResult, format_metric, short
from sb3_ou_explore.studies.score.statistics import ROUNDING, holm, p_value, reaches

Arms = dict[str, CellResult]
#: Gives the command for this study with so many times the length, and with so many seeds.
Again = Callable[[float, int | None], str]
SIGNIFICANCE = 0.05
#: A training episode has found something if it closes this share of the gap from the greedy return to the threshold.
FIND = 0.05
LONGER, SHORTER, MORE_SEEDS = 5, 0.1, 3


def merits(result: CellResult) -> np.ndarray:
    """What arms are ranked by, for each run. Where runs stop once solved, their later returns are not known."""
    return -np.log(result.per_seed["steps_to_solve"]) if _by_steps(result) else result.per_seed["mean_return"]


def _by_steps(result: CellResult) -> bool:
    return bool(result.settings.get("stop_when_solved"))


def _figure(result: CellResult) -> float:
    return float(np.exp(-merits(result).mean()) if _by_steps(result) else merits(result).mean())


def ranking(arms: Arms) -> list[str]:
    """The arms, best first. Ties keep the study's order."""
    return sorted(arms, key=lambda arm: -float(f"{merits(arms[arm]).mean():.12g}"))


def paragraphs(arms: Arms, again: Again) -> list[list[str]]:
    """The verdict on one task: the ranking, the comparisons, why arms are stuck, and what to try next."""
    order = ranking(arms)
    # Any arm might have come out on top, so the correction is for all pairs, and not only for those shown.
    pairs = list(combinations(order, 2))
    chances = dict(zip(pairs, holm([p_value(*(merits(arms[arm]) for arm in pair)) for pair in pairs]), strict=True))
    means = {arm: merits(arms[arm]).mean() for arm in order}
    places = {arm: 1 + sum(_exceeds(other, means[arm]) for other in means.values()) for arm in order}
    found = [
        [f"{place}. {arm}: {_standing(arms[arm])}." for arm, place in places.items()],
        _comparisons(arms, order[0], chances, again),
        [line for arm in order if (line := _why_stuck(arm, arms[arm]))],
        list(_next_steps(arms, order, chances, again)),
    ]
    return list(filter(None, found))


def _comparisons(arms: Arms, winner: str, chances: dict[tuple[str, str], float], again: Again) -> list[str]:
    """A line for each pair that matters; or one for all, if they would all say the same."""
    if least := too_few_seeds(_seeds(arms)):
        need = f"with {len(arms)} arms it takes {least} seeds"
        command = again(1, max(2 * least, MORE_SEEDS * min(_seeds(arms))))
        if all(_exceeds(merits(arms[winner]).min(), merits(arms[arm]).max()) for arm in arms if arm != winner):
            return [f"Every run of {winner} beat every other run, but {need} to rule out luck. Try: {command}"]
        return [f"Too few seeds: {need} to find any difference. Try: {command}"]
    if len(chances) > 1 and (p := min(chances.values())) >= SIGNIFICANCE:
        return [f"There is no clear difference between any two arms (p is {p:.3f} or more)."]
    return list(_pairs(arms, winner, chances))


def _pairs(arms: Arms, winner: str, chances: dict[tuple[str, str], float]) -> Iterator[str]:
    """The winner, and the study's first arm, against each other one. In each pair the better comes first."""
    first = next(iter(arms))
    for pair, p in chances.items():
        if winner in pair or first in pair:
            name, rival = pair[::-1] if pair[1] == first and pair[0] != winner else pair
            finding = f"{name} is {'better' if name == pair[0] else 'worse'} than {rival}"
            finding = finding if p < SIGNIFICANCE else f"no clear difference between {name} and {rival}"
            chance = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
            yield f"{finding} ({_figure(arms[name]):.4g} against {_figure(arms[rival]):.4g}, {chance})."


def too_few_seeds(counts: list[int]) -> int | None:
    """If no results of arms with so many seeds could show a difference, the number that each would need."""
    pairs = math.comb(len(counts), 2)

    def could_differ(first: int, second: int) -> bool:
        return min(first, second) > 1 and 2 * pairs / math.comb(first + second, first) < SIGNIFICANCE

    if not pairs or could_differ(*sorted(counts)[-2:]):
        return None
    return next(n for n in count(2) if could_differ(n, n))


def _seeds(arms: Arms) -> list[int]:
    return [len(result.seeds) for result in arms.values()]


def _standing(result: CellResult) -> str:
    text = f"{short(_figure(result))} {'steps (geometric mean)' if _by_steps(result) else 'over training'}"
    text += f", {short(result.per_seed['final_return'].mean())} at the end"
    if result.settings["solved"] is None:
        return text
    solved = int((result.solved_at >= 0).sum())
    text += f"; solved {solved} of {len(result.seeds)}"
    if 2 * solved > len(result.seeds):
        steps, seconds = (format_metric(result, f"{unit}_to_solve").partition(" [")[0] for unit in ("steps", "seconds"))
        text += f", in a median of {steps} steps" + ("" if seconds == "n/a" else f" and {seconds} s")
    return text


def _exceeds(value: float, other: float) -> bool:
    return bool(value > other + ROUNDING * abs(other))


def _rises(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the runs gained, on average, over twice the standard error of their gains."""
    gains = after - before
    error = gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 1 else 0.0
    return _exceeds(after.mean(), before.mean() + 2 * error)


def _quarter(result: CellResult, from_end: int) -> np.ndarray:
    """Each run's mean greedy return in the last quarter of its evaluations, or in the one before."""
    curves = result.greedy if result.untrained is None else np.column_stack([result.untrained, result.greedy])
    size = max(1, curves.shape[1] // 4)
    return curves[:, ::-1][:, min(from_end * size, curves.shape[1] - 1) :][:, :size].mean(axis=1)


def _learned(result: CellResult) -> bool:
    before, after = result.greedy[:, 0] if result.untrained is None else result.untrained, _quarter(result, 0)
    one_stands_out = _exceeds(after.max(), before.max() + np.ptp(before))
    return bool((result.solved_at >= 0).any() or _rises(before, after) or one_stands_out)


def _why_stuck(arm: str, result: CellResult) -> str | None:
    threshold, stuck = result.settings["solved"], result.solved_at < 0
    if result.best_return is None or result.best_step is None or 2 * stuck.sum() < len(stuck):
        return None
    if threshold is None and _learned(result):
        return None
    best, steps = result.best_return[stuck], result.best_step[stuck]
    if np.isnan(best).all():
        return f"{arm} is stuck: no training episode ended."
    top, greedy = int(np.nanargmax(best)), result.greedy[stuck].max(axis=1)
    episode = f"its best training episode returned {short(best[top])}, at step {short(steps[top])}"
    if threshold is None:  # Then only a return that stands above the run's usual ones is a find.
        usual = np.maximum(greedy, result.training_return[stuck])
        found = best > usual + ROUNDING * abs(usual)
    else:
        found = reaches(best, threshold) | (best > greedy + FIND * abs(threshold - greedy))
    runs = f"{len(best)} run{'s' * (len(best) > 1)}"
    if found.any():
        return f"{arm} found the reward in {found.sum()} of {runs} that failed, and did not learn it: {episode}."
    if np.allclose(best, result.training_return[stuck], ROUNDING, 0, equal_nan=True):
        return f"{arm} never found a reward in {runs}: all of a run's episodes returned the same; {episode}."
    return f"{arm} never found much more than it had learned in {runs}: {episode}."


def _next_steps(arms: Arms, order: list[str], chances: dict[tuple[str, str], float], again: Again) -> Iterator[str]:
    results, leader = list(arms.values()), arms[order[0]]
    if all((result.solved_at == 0).all() for result in results):
        mend = "Try a higher threshold for solved, or look closer"
        yield f"All solved at once, by the first evaluation. {mend}: {again(SHORTER, None)}"
        return
    if early := [arm for arm, result in arms.items() if result.steps.max() <= _learning_starts(result)]:
        needed = max(_learning_starts(arms[arm]) / arms[arm].steps.max() for arm in early)
        command = again(math.ceil(needed) * LONGER, None)
        yield f"Too short: {', '.join(early)} ended before learning began. Try: {command}"
        return
    if not any(map(_learned, results)):
        yield f"Nothing learned: no arm did better than before training. Try longer runs: {again(LONGER, None)}"
        return
    if 2 * (leader.solved_at >= 0).sum() <= len(leader.seeds):
        if rising := [arm for arm, result in arms.items() if _rises(_quarter(result, 1), _quarter(result, 0))]:
            yield f"Too short to tell: {', '.join(rising)} still improved at the end. Try: {again(LONGER, None)}"
        elif leader.settings["solved"] is not None:
            yield f"The best arm solved no more than half of its runs. Try longer ones: {again(LONGER, None)}"
    if chances and chances[order[0], order[1]] >= SIGNIFICANCE and not too_few_seeds(_seeds(arms)):
        values = np.concatenate([merits(arms[arm]) for arm in order[:2]])
        if _exceeds(values.max(), values.min()):
            command = again(1, MORE_SEEDS * min(_seeds(arms)))
            yield f"Too few seeds to tell {order[0]} from {order[1]}, if they differ. Try: {command}"


def _learning_starts(result: CellResult) -> int:
    return result.settings.get("learning_starts", result.settings["settings"].get("learning_starts", 0))
