"""Time to the first token with and without hedging, when one in ten is delayed by 3 s.

Either the first of two providers is slow like that, or each of three is. With two slow providers,
one call in a hundred meets both delays, and the 99th percentile falls on either side by chance.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

import requests

from ontoken.providers import Fallback, Message, OpenAICompatible, Params
from tests.support.upstream import serving

CALLS, AT_ONCE = 300, 10
SLOW = "wait=3000,every=10"
CHAINS = {"first of two slow": [SLOW, "wait=0"], "all three slow": [SLOW] * 3}


def first_token_ms(provider):
    times, began = [], time.perf_counter()
    provider.complete(
        [Message("user", "Hi")], Params(), lambda _: times.append(time.perf_counter())
    )
    return (times[0] - began) * 1000


def measure(name, hedge_after):
    with serving() as root, ThreadPoolExecutor(AT_ONCE) as pool:
        providers = [
            OpenAICompatible("m", base_url=f"{root}/provider={place},{script}/v1")
            for place, script in enumerate(CHAINS[name])
        ]
        chain = Fallback(*providers, hedge_after=hedge_after)
        times = list(pool.map(first_token_ms, [chain] * CALLS))
        sent = requests.get(f"{root}/stats", timeout=5).json()["requests"]
    percentiles = quantiles(times, n=100, method="inclusive")
    figures = {"p50_ms": round(percentiles[49], 1), "p99_ms": round(percentiles[98], 1)}
    figures |= {"slow_calls": sum(ms > 1000 for ms in times), "calls": CALLS, "requests": sent}
    print(json.dumps({"chain": name, "hedge_after": hedge_after, **figures}), flush=True)
    return figures


def main():
    for name in CHAINS:
        plain, hedged = measure(name, None), measure(name, 0.3)
        gain = round(plain["p99_ms"] / hedged["p99_ms"], 1)
        extra = round(hedged["requests"] / plain["requests"] - 1, 3)
        print(json.dumps({"chain": name, "p99_times_lower": gain, "extra_requests": extra}))


if __name__ == "__main__":
    main()
