"""What may be given as `model=`, and wrapping another library's model."""

import sys
import threading
from typing import Any, Protocol, TypeAlias, Unpack
from weakref import WeakValueDictionary

from tot.base.checks import require_known
from tot.base.errors import InputError
from tot.models.base import Model, ModelOptions


class _PydanticAIModel(Protocol):
    @property
    def model_name(self) -> str: ...
    @property
    def system(self) -> str: ...


class _LangChainModel(Protocol):
    async def ainvoke(self, input: Any) -> Any: ...


ModelLike: TypeAlias = Model | _PydanticAIModel | _LangChainModel
"""A `Model`, a pydantic-ai model or a LangChain chat model."""

# By the id of the wrapped object, which its wrapper keeps alive.
_wrappers: WeakValueDictionary[int, Model] = WeakValueDictionary()
_wrapping = threading.Lock()


def as_model(model: ModelLike, **options: Unpack[ModelOptions]) -> Model:
    """Wrap a pydantic-ai model or a LangChain chat model. A `Model` is returned as it is.

    A search does this itself, and all searches on one object share a wrapper and its limits.
    Call it to give `cache_dir`, `price`, `concurrency`, `offline` or another setting of a `Model`;
    that makes a new wrapper, to pass in the object's place.
    """
    if isinstance(model, Model):
        if options:
            raise InputError(f"{model!r} is a Model already; give {min(options)} when you make it")
        return model
    if options:
        require_known(options, ModelOptions.__optional_keys__, "a model")
        return _wrap(model, options)
    with _wrapping:
        if (wrapper := _wrappers.get(id(model))) is None:
            wrapper = _wrappers[id(model)] = _wrap(model, {})
        return wrapper


def _wrap(model: Any, options: ModelOptions) -> Model:
    if _is_instance(model, "pydantic_ai.models", "Model"):
        from tot.models.adapters.pydantic_ai import PydanticAIModel

        return PydanticAIModel(model, **options)
    if _is_instance(model, "langchain_core.runnables.base", "Runnable"):
        from tot.models.adapters.langchain import LangChainModel

        return LangChainModel(model, **options)
    # Not its repr, which may hold a key.
    raise TypeError(
        "expected a Model, a pydantic-ai model or a LangChain chat model, "
        f"not {type(model).__name__}; see FunctionModel and OpenAIModel"
    )


def _is_instance(value: object, module: str, name: str) -> bool:
    """Test without importing: a class that has an instance is imported already."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
