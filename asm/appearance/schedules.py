"""Search settings that can be changed after a profile or boosted model is trained."""

from collections.abc import Callable
from dataclasses import replace

from asm.appearance.boosted import BoostedLevel
from asm.appearance.profile import ProfileLevel1D, ProfileLevel2D
from asm.model import Model, Schedule
from asm.shape_model import ShapeConstraint
from asm.validation import require, require_range

_SEARCH_LEVEL_TYPES = (ProfileLevel1D, ProfileLevel2D, BoostedLevel)


def with_search(
    model: Model, *, variance: float | None = None, only_1d: bool = False, no_move: bool | None = None
) -> Model:
    """Return a profile or boosted model with other search settings. The defaults change nothing.

    `variance` is the fraction, from 0 to 1, of the shape model's variance to use; `only_1d` omits
    the 2-D levels; with `no_move`, a point whose best boosted score is negative does not move.
    """
    level_types = set(map(type, model.levels))
    if variance is not None:
        require_range("variance", variance, 0.01, 1)
        model = _set_mode_count(model, model.shape_model.count_modes_for_variance(variance))
    if only_1d:
        require(
            ProfileLevel1D in level_types, "only_1d needs a model that was trained with 1-D levels, got none"
        )
        is_kept = [not isinstance(level, ProfileLevel2D) for level in model.levels]
        model = map_schedules(
            model,
            lambda old: replace(old, stages=tuple(stage for stage in old.stages if is_kept[stage.level])),
        )
    if no_move is not None:
        require(
            BoostedLevel in level_types, f"no_move applies only to boosted models, got {model.appearance}"
        )
        levels = (
            replace(level, no_move=no_move) if isinstance(level, BoostedLevel) else level
            for level in model.levels
        )
        model = replace(model, levels=tuple(levels))
    return model


def map_schedules(model: Model, change: Callable[[Schedule], Schedule]) -> Model:
    return replace(model, cold=change(model.cold), warm=change(model.warm), rest=change(model.rest))


def _set_mode_count(model: Model, mode_count: int) -> Model:
    """Set the finest level's count. Coarser levels keep their ratio, and the last constraint its surplus."""
    search_stages = [
        stage for stage in model.cold.stages if isinstance(model.levels[stage.level], _SEARCH_LEVEL_TYPES)
    ]
    require(search_stages, f"variance applies only to profile and boosted models, got {model.appearance}")
    previous_count = max(stage.limits.mode_count if stage.limits else 0 for stage in search_stages)

    def rescale_constraint(limits: ShapeConstraint | None) -> ShapeConstraint | None:
        if limits is None:
            return None
        if limits.mode_count >= previous_count:
            return replace(limits, mode_count=limits.mode_count - previous_count + mode_count)
        return replace(
            limits, mode_count=min(max(limits.mode_count * mode_count // previous_count, 1), mode_count)
        )

    def rescale_schedule(old: Schedule) -> Schedule:
        stages = tuple(replace(stage, limits=rescale_constraint(stage.limits)) for stage in old.stages)
        return Schedule(stages, rescale_constraint(old.final_constraint))

    return map_schedules(model, rescale_schedule)
