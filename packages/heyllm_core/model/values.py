"""Small types that the records share."""

from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict

from msgspec import Meta

# The bounds keep sums and averages finite, whatever a stream holds.
Number = Annotated[float, Meta(gt=-1e100, lt=1e100)]

# A JSON object whose keys we do not fix, such as a provider's settings.
JsonObject = dict[str, Any]


class RubricItem(TypedDict):
    id: str


if TYPE_CHECKING:
    # A case's keys depend on its kind, so code treats them as a plain mapping.
    Spec = dict[str, Any]
else:

    class Spec(TypedDict):
        """A case's own keys. They depend on its kind; these are the ones that any report reads."""

        rubric: NotRequired[list[RubricItem]]
        metrics: NotRequired[list[str] | JsonObject]
