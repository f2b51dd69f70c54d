"""A run's options in a YAML file."""

import re
from pathlib import Path
from typing import Any

from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.options.run import DECLARED, check_name

_ARGUMENTS = ("model", "tokenizer", "train_dataset", "eval_dataset")  # the trainer's, as names
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


def read_config_file(path: StrPath) -> dict[str, Any]:
    """The keyword arguments for a trainer that a YAML file holds.

    Its keys are the options' names, `model`, `tokenizer`, `train_dataset` and `eval_dataset`.
    A key with no value is left out. Each error names the file and the line.
    """
    import yaml

    class Loader(yaml.SafeLoader):
        """PyYAML alone takes 1e-4 for text."""

    Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))
    content = Path(path).expanduser().read_bytes()
    try:
        tree, values = yaml.compose(content, Loader), yaml.load(content, Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: not valid YAML") from None
    if tree is None or not isinstance(values, dict):
        raise InputError(f"{path} must hold a line `name: value` for each option")

    seen = set()
    for key, _ in tree.value:
        try:
            if key.value in seen:
                raise InputError(f"{key.value} is given twice")
            seen.add(key.value)
            _check(key.value, values.get(key.value))
        except InputError as error:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: {error}") from None
    return {name: value for name, value in values.items() if value is not None}


def _check(name: str, value: Any) -> None:
    if name not in _ARGUMENTS:
        check_name(name)
    if value is None:
        return
    if name in DECLARED:
        DECLARED[name].checked(value)
    elif not isinstance(value, str):
        raise InputError(f"{name} must be a name or a path")
