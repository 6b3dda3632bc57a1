"""An operator's models and named methods, in TOML."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tot.base.errors import InputError
from tot.models.prices import Price
from tot.reading import read_text

_Rate = Annotated[float, Field(ge=0)]


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class Upstream(_Section):
    """A table `[models.NAME]`. The other keys are the flags of the same names, for this model.

    Attributes:
        model: Its server's name for it, if that is not NAME.
        api_key_env: The environment variable that holds its key. Without one, a model that has
            its own `base_url` is sent no key.
        price: Dollars for a million tokens in, out and, optionally, cached.
    """

    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    price: Annotated[list[_Rate], Field(min_length=2, max_length=3)] | None = None
    small: bool | None = None
    concurrency: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    timeout: float | None = None
    retries: int | None = None
    requests_per_minute: int | None = Field(None, alias="rpm")
    tokens_per_minute: int | None = Field(None, alias="tpm")
    extra: dict[str, Any] | None = None
    quirks: dict[str, Any] | None = None

    def options(self) -> dict[str, Any]:
        """Return the keywords of `find_model`, with the key from the environment."""
        options = self.model_dump(exclude_none=True, exclude={"model", "api_key_env"})
        if self.price is not None:
            options["price"] = Price(*self.price)
        if self.api_key_env is not None:
            # Its name is not repeated, in case that is the key itself.
            if not (key := os.environ.get(self.api_key_env, "").strip()):
                raise InputError("the variable that its api_key_env names is not set")
            options["api_key"] = key
        elif self.base_url is not None:
            options["api_key"] = ""  # or OPENAI_API_KEY would go to any server
        return options


class Config(_Section):
    """What the file says.

    Attributes:
        models: The upstream models, by the names that clients use.
        methods: More names for a request's `model`, as in `thorough = "default k=16"`.
    """

    models: dict[str, Upstream] = {}
    methods: dict[str, str] = {}


def read_config(path: Path) -> Config:
    """Read a file, or raise `InputError`."""
    text = read_text(path)
    try:
        return Config.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: its values are nested too deeply") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_in_words(error)}") from None


def _in_words(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    place = ".".join(map(str, first["loc"]))
    if first["type"] != "extra_forbidden":
        return f"{place}: {first['msg']}"
    table = Upstream if len(first["loc"]) > 1 else Config
    known = ", ".join(field.alias or name for name, field in table.model_fields.items())
    return f'{place} is no setting; use {known}. A name with a dot needs quotes: [models."a.b"]'
