"""Every choice that goes into a fit, and each architecture's defaults."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any

from flowhawk.schema.errors import InputError
from flowhawk.training.own import Own, own_architecture

OPTIMISERS = ("adam", "adagrad", "rmsprop", "adamax", "muon")
SCALINGS = ("log", "standard", "minmax")
BALANCES = ("none", "weights", "oversample", "partial")
DEVICES = ("auto", "cpu", "cuda")
MAX_LAYERS, MAX_UNITS, MAX_SEED = 16, 4096, 2**31 - 1


@dataclass(frozen=True)
class Recipe:
    """An architecture, the preprocessing before it, and how it is trained."""

    architecture: str
    seed: int = 0
    device: str = "auto"

    drop_duplicates: bool = True
    pearson: float = 1.0
    """Of two columns that correlate above this in absolute value, the later goes. At 1 none does."""
    keep_constant: bool = False
    """Keep the columns that never vary. They teach nothing, but Henry's counts of features include them."""
    scaling: str = "log"
    balance: str = "none"
    """`weights` and `oversample` make the classes equal; `partial` over-samples by the square root of that."""

    convolutions: tuple[int, ...] = ()
    recurrent: tuple[int, ...] = ()
    dense: tuple[int, ...] = ()
    """The units of each layer of that kind."""
    optimiser: str = "adam"
    learning_rate: float = 1e-3
    anneal: bool = False
    """Warm the learning rate up, then lower it to 0 by the last epoch."""
    weight_decay: float = 0.0
    batch_size: int = 128
    least_steps: int = 0
    """Batches are made smaller where a run would have fewer steps than this. Choosing a batch size sets it to 0."""
    epochs: int = 0
    """0 takes as many as show the network `row_budget` rows."""
    row_budget: int = 600_000
    patience: int = 10
    """Stop after this many epochs without a better validation loss, and keep the best. 0 runs every epoch."""
    caution: float = 0.0
    """What may be added to the log-odds of benign. A false alarm costs more than one missed flow of an attack."""

    jitter: float = 0.0
    """Noise that training adds to each input with many different values, such as a time, in scaled units."""

    updates: int = 0
    """Of the host model. 0 takes the default, which is fewer when going on from a trained one."""

    trees: int = 120
    depth: int = 7
    inverse_penalty: float = 10.0
    """Logistic regression's C."""

    own: Own | None = field(default=None, repr=False)
    """A user's own architecture."""

    @property
    def is_network(self) -> bool:
        return self.own.is_network if self.own else "epochs" in OPTIONS[self.architecture]

    @property
    def options(self) -> tuple[str, ...]:
        """The names of the choices that bear on this architecture."""
        return (*_SHARED, *(_LOOP * self.is_network if self.own else OPTIONS[self.architecture]))

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.options}


_SHARED = ("seed", "device", "drop_duplicates", "pearson", "keep_constant", "scaling", "balance")
_LOOP = ("optimiser", "learning_rate", "anneal", "weight_decay", "batch_size", "epochs", "row_budget", "patience")
OPTIONS = {
    "hybrid": ("dense", "caution", "jitter", "least_steps", "updates", *_LOOP),
    "cnn-gru": ("convolutions", "recurrent", *_LOOP),
    "cnn-lstm": ("convolutions", "recurrent", *_LOOP),
    "cnn": ("convolutions", *_LOOP),
    "hcrnn": ("convolutions", "recurrent", "dense", *_LOOP),
    "logistic": ("inverse_penalty",),
    "tree": ("depth",),
    "xgboost": ("trees", "depth", "learning_rate"),
}
ARCHITECTURES = tuple(OPTIONS)

_HENRY = Recipe(
    "cnn-gru", pearson=0.8, convolutions=(32, 32, 32), recurrent=(64,), optimiser="adagrad", learning_rate=0.02
)
_DEFAULTS = (
    Recipe(
        "hybrid",
        drop_duplicates=False,
        balance="partial",
        caution=3.3,
        jitter=0.02,
        dense=(128, 128),
        optimiser="muon",
        learning_rate=5e-3,
        anneal=True,
        weight_decay=0.6,
        batch_size=1024,
        least_steps=300,
        row_budget=3_500_000,
        patience=25,
    ),
    _HENRY,
    replace(_HENRY, architecture="cnn-lstm"),
    replace(_HENRY, architecture="cnn"),
    Recipe("hcrnn", balance="partial", convolutions=(32, 32), recurrent=(64,), dense=(64,), learning_rate=3e-3),
    Recipe("logistic"),
    Recipe("tree", depth=30),
    Recipe("xgboost", drop_duplicates=False, learning_rate=0.3),
)


def recipe_for(architecture: Any = "hybrid", **choices: Any) -> Recipe:
    """An architecture's defaults, with the choices that are not None in their place. It is a name, or a user's own."""
    if isinstance(architecture, str) and ":" not in architecture:
        check_choice("architecture", architecture, ARCHITECTURES)
        default = next(default for default in _DEFAULTS if default.architecture == architecture)
    else:
        own = own_architecture(architecture)
        default = Recipe(own.name, own=own, balance="partial" if own.is_network else "none")
    chosen: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in choices.items() if v is not None
    }
    for name in chosen:
        check_choice("option", name, [field.name for field in fields(Recipe)][1:-1])
        if name not in default.options:
            listed = ", ".join(default.options[len(_SHARED) :] or _SHARED)
            raise InputError(f"{default.architecture} has no {name}; its own options are {listed}")
    recipe = replace(replace(default, least_steps=0) if "batch_size" in chosen else default, **chosen)
    _check(recipe)
    return recipe


def check_choice(name: str, value: str, allowed: Collection[str]) -> None:
    if value not in allowed:
        raise InputError(f"{name} {value!r} is not one of {', '.join(allowed)}")


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    if not (low <= value <= high and math.isfinite(value)):
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name.replace('_', ' ')} is {value}, and must be {limits}")


def _check(recipe: Recipe) -> None:
    for name, allowed in (("optimiser", OPTIMISERS), ("scaling", SCALINGS), ("balance", BALANCES), ("device", DEVICES)):
        check_choice(name, getattr(recipe, name), allowed)
    for name in ("batch_size", "row_budget", "trees", "depth"):
        check_range(name, getattr(recipe, name), 1)
    for name in ("epochs", "patience", "weight_decay", "caution", "jitter", "updates"):
        check_range(name, getattr(recipe, name), 0)
    check_range("seed", recipe.seed, 0, MAX_SEED)
    check_range("pearson", recipe.pearson, 0.01, 1)
    check_range("learning_rate", recipe.learning_rate, 1e-9, 10)
    check_range("inverse_penalty", recipe.inverse_penalty, 1e-9)
    for name in {"convolutions", "recurrent", "dense"} & {*recipe.options}:
        check_range(f"the number of {name} layers", len(getattr(recipe, name)), 1, MAX_LAYERS)
        for units in getattr(recipe, name):
            check_range("a layer's size", units, 1, MAX_UNITS)
