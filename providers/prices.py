"""What a call cost, from genai-prices or from the user's own rates."""

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
from msgspec import Struct

from .errors import BadSetting

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_Dollars = Annotated[float, msgspec.Meta(ge=0)]


class Price(NamedTuple):
    """US dollars per million tokens. Cached input costs as much as other input unless given."""

    input: _Dollars
    output: _Dollars
    cached_input: _Dollars | None = None


def as_price(rates: Any) -> Price | None:
    try:
        return msgspec.convert(rates, Price | None)
    except msgspec.ValidationError:
        raise BadSetting("A price is (input, output), in dollars per million tokens.") from None


class Usage(Struct):
    """What the vendor reported. `tokens_in` includes both kinds of cached tokens.

    `tokens_unlisted` is reasoning that is billed as output but left out of `tokens_out`.
    """

    tokens_in: int | None = None
    tokens_out: int | None = None
    cached: int | None = None
    cache_written: int = 0
    tokens_unlisted: int = 0
    cost_usd: float | None = None

    def __post_init__(self) -> None:
        for count in ("tokens_in", "tokens_out", "cached"):
            if (getattr(self, count) or 0) < 0:  # Some servers say -1 for "unknown".
                setattr(self, count, None)
        self.cache_written = max(self.cache_written, 0)


def cost_usd(usage: Usage, price: Price | None, vendor: str, *models: str) -> float | None:
    """The cost at `price`, else as billed, else at the list price of the first known model."""
    if price is None and usage.cost_usd is not None:
        return usage.cost_usd
    if usage.tokens_in is None or usage.tokens_out is None:
        return None
    cached = min(usage.cached or 0, usage.tokens_in)
    output = usage.tokens_out + usage.tokens_unlisted
    if price is not None:
        cached_rate = price.input if price.cached_input is None else price.cached_input
        fresh = usage.tokens_in - cached
        return (fresh * price.input + cached * cached_rate + output * price.output) / 1e6
    for model in models:
        if listed := _listing(vendor, model):
            import genai_prices

            counts = genai_prices.Usage(
                input_tokens=usage.tokens_in,
                output_tokens=output,
                cache_read_tokens=cached,
                cache_write_tokens=min(usage.cache_written, usage.tokens_in - cached),
            )
            return float(listed.model.calc_price(counts, listed.provider).total_price)
    return None


def load_prices() -> None:
    """Load the list now, where the end of the first call would."""
    _listing("openai", "")


@lru_cache(maxsize=1024)
def _listing(vendor: str, model: str) -> PriceCalculation | None:
    """`vendor` is an id in the price list, or an API's address."""
    # The list takes a tenth of a second to load, which neither import nor a first token waits for.
    import genai_prices

    nothing = genai_prices.Usage()
    try:
        if "://" in vendor:
            return genai_prices.calc_price(nothing, model, provider_api_url=vendor)
        return genai_prices.calc_price(nothing, model, provider_id=vendor)
    except LookupError:
        return None
