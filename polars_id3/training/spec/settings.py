"""One way to grow and prune: a preset, with the caller's options filled in."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

from polars_id3.measures.impurity import CriterionName
from polars_id3.training.spec.options import Controls, Missing, NominalSplit, Options, Pruning

PRUNING_OF: dict[str, Pruning] = {
    "confidence": "pessimistic",
    "ccp_alpha": "cost_complexity",
    "validation": "reduced_error",
}
"""The options that select their pruning."""


@dataclass(frozen=True)
class Settings(Controls):
    criterion: CriterionName
    nominal_split: NominalSplit
    missing: Missing
    prune: Pruning | None

    @property
    def follows_c45(self) -> bool:
        """Whether C4.5's rules on sizes, thresholds and the choice of feature apply."""
        return self.criterion == "gain_ratio"

    @property
    def counts_cases(self) -> bool:
        return self.follows_c45 or self.prune == "pessimistic"


PRESETS = {
    "id3": Settings("gain", "multiway", "branch", None),
    "c45": Settings("gain_ratio", "multiway", "fractional", "pessimistic"),
    "cart": Settings("gini", "subset", "learned", None),
}


def settings_for(options: Options, preset: Settings) -> Settings:
    """A preset, under the options that the caller gave."""
    if options.is_regression:
        least = 2 if preset.missing == "fractional" else None
        prune = None if preset.prune == "pessimistic" else preset.prune
        preset = replace(preset, criterion="variance", prune=prune, min_samples_leaf=least)
    given = {each.name: getattr(options, each.name) for each in fields(Settings) if each.name != "prune"}
    settings = replace(preset, **{name: value for name, value in given.items() if value is not None})
    if options.prune != "preset":
        return replace(settings, prune=options.prune)
    implied = (way for name, way in PRUNING_OF.items() if getattr(options, name) is not None)
    return replace(settings, prune=next(implied, "cv" if options.scoring == "log_loss" else preset.prune))
