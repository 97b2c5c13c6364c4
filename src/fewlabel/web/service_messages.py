"""The JSON requests and replies of `fewlabel serve`. Its OpenAPI document is made from these."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_BYTES = 20_000_000
MAX_ITEMS = 10_000

Offset = Annotated[int, Meta(ge=0, description="In Unicode code points; the end is exclusive.")]
Text = Annotated[str | None, Meta(description="One text. Give this or `texts`.")]
Texts = Annotated[list[str] | None, Meta(description=f"Up to {MAX_ITEMS:,} texts.")]
Token = str | list[str] | dict[str, str | float | bool]


class Span(Struct):
    start: Offset
    end: Offset
    label: str


class Form(Struct, forbid_unknown_fields=True):
    """A text with spans that a person has confirmed or rejected."""

    text: str
    fixed: Annotated[list[Span], Meta(description="Spans to keep.")] = []
    rejected: Annotated[list[Span], Meta(description="Spans to avoid.")] = []


class ExtractRequest(Struct, forbid_unknown_fields=True):
    text: Text = None
    texts: Annotated[
        list[str | Form] | None, Meta(description=f"Up to {MAX_ITEMS:,} texts or forms.")
    ] = None
    fixed: Annotated[
        list[Span], Meta(description="Spans of `text` to keep; the label O means none.")
    ] = []
    rejected: Annotated[list[Span], Meta(description="Spans of `text` to avoid.")] = []
    once: Annotated[
        list[str], Meta(description="Types that occur at most once in a text, or `all`.")
    ] = []
    split: Annotated[
        Literal["sentences", "lines", "paragraphs", "documents"] | None,
        Meta(description="How to split the text into sequences. The default is as in training."),
    ] = None


class Entity(Span, gc=False):
    text: str
    score: Annotated[
        float, Meta(description="The probability of this span, with these bounds and this label.")
    ]


class Entities(Struct):
    spans: list[Entity]


class TagRequest(Struct, forbid_unknown_fields=True):
    tokens: Annotated[
        list[Token] | None, Meta(description="One sequence. Give this or `sequences`.")
    ] = None
    sequences: Annotated[
        list[list[Token]] | None, Meta(description=f"Up to {MAX_ITEMS:,} sequences.")
    ] = None
    fixed: Annotated[
        list[str | list[str | None] | None] | None,
        Meta(description="For each token, a label, `A|B`, `!A` or null, nested as the tokens are."),
    ] = None


class Labels(Struct):
    labels: list[str]


class ClassifyRequest(Struct, forbid_unknown_fields=True):
    text: Text = None
    texts: Texts = None


class Class(Struct, gc=False):
    label: str
    score: Annotated[float, Meta(description="The probability of this class.")]


class Health(Struct):
    status: Literal["UP"]
    model_class: Literal["tagger", "classifier"]


class About(Struct):
    kind: Literal["tagger", "classifier"]
    types: Annotated[list[str], Meta(description="The entity types, or the classes.")]
    version: Annotated[str, Meta(description="An id that changes whenever the model does.")]


class Refusal(Struct):
    detail: str
