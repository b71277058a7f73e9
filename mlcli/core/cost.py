"""The cost of a numeric target: what a model minimizes, and so what it is scored by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.params import flatten_settings, get_settings, setting, validate_settings
from mlcli.core.stored import InvalidModel, Stored

AUTOMATIC = "auto"
# By cost, the metric that it is judged by.
_METRICS = {
    "squared": "rmse",
    "absolute": "mae",
    "huber": "mae",
    "quantile": "pinball_loss",
    "poisson": "poisson_deviance",
    "gamma": "gamma_deviance",
    "tweedie": "tweedie_deviance",
}
_MEDIAN, _USUAL_POWER = 0.5, 1.5


@dataclass(frozen=True)
class Cost(Stored):
    """A cost by its name, with its parameter if it has one."""

    name: str = "squared"
    # The level of the quantile that it fits, or None for the mean. Huber's is near the median.
    quantile: float | None = None
    # For a deviance, the variance is in proportion to mean^power.
    power: float | None = None

    def check(self) -> None:
        if self.name not in _METRICS:
            raise InvalidModel("its cost is unknown")

    @property
    def metric(self) -> str:
        return _METRICS[self.name]

    @property
    def is_squared(self) -> bool:
        return self.name == "squared"

    @property
    def has_log_link(self) -> bool:
        return self.power is not None

    def to_params(self) -> dict[str, Any]:
        """Convert to the settings that ask for it."""
        own = {"quantile": {"quantile": self.quantile}, "tweedie": {"power": self.power}}
        return {"cost": self.name, **own.get(self.name, {})}


@dataclass(frozen=True)
class CostSettings:
    """The settings of every algorithm that has a choice of cost."""

    cost: str = setting(
        AUTOMATIC,
        "What to minimize for a number. auto is squared; absolute and huber resist outliers; "
        "poisson suits counts, gamma positive amounts, and tweedie amounts with zeros.",
        choices=(AUTOMATIC, *_METRICS),
    )
    quantile: float = setting(
        _MEDIAN,
        "For the quantile cost, the share of rows to fall under their prediction.",
        low=0.001,
        high=0.999,
    )
    power: float = setting(
        _USUAL_POWER, "For the tweedie cost: 1 is poisson, and 2 is gamma.", low=1, high=2
    )

    def make_cost(self) -> Cost:
        for key, default, owner in (
            ("quantile", _MEDIAN, "quantile"),
            ("power", _USUAL_POWER, "tweedie"),
        ):
            if getattr(self, key) != default and self.cost != owner:
                raise UserError(f"{key} is a setting of the {owner} cost.", f"Set cost={owner}.")
        quantiles = {"absolute": _MEDIAN, "huber": _MEDIAN, "quantile": self.quantile}
        powers = {"poisson": 1.0, "gamma": 2.0, "tweedie": self.power}
        name = "squared" if self.cost == AUTOMATIC else self.cost
        return Cost(name, quantiles.get(name), powers.get(name))


def find_cost_name(metric: str) -> str:
    return next(name for name, own in _METRICS.items() if own == metric)


def find_cost(params: Mapping[str, Any]) -> Cost | None:
    """Find the cost that settings name, at any depth. None if they name none, or several."""
    flat, found = flatten_settings(params), set[Cost]()
    for key in flat:
        if key.rpartition(".")[2] == "cost":
            # A setting of one algorithm overrides the same setting of all.
            given = {
                name: flat.get(key.removesuffix("cost") + name, flat.get(name))
                for name in get_settings(CostSettings)
            }
            settings = CostSettings(**validate_settings(CostSettings, given, "setting"))
            if settings.cost != AUTOMATIC:
                found.add(settings.make_cost())
    return found.pop() if len(found) == 1 else None
