"""Feeding a transform the same text, cut in different ways."""

import random


def run(step, pieces):
    return "".join(map(step.feed, pieces)) + step.flush()


def splits(text):
    """The text whole, a character at a time, and in seeded random pieces."""
    yield [text]
    yield list(text)
    rng = random.Random(ascii(text))
    for _ in range(3):
        cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randint(1, 1 + len(text) // 3)))
        yield [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def outcome(make, text, *attributes):
    """The output, then the named attributes, checked to be the same for every split."""
    results = []
    for pieces in splits(text):
        step = make()
        results.append((run(step, pieces), *(getattr(step, name) for name in attributes)))
        assert results[-1] == results[0], pieces
    return results[0] if attributes else results[0][0]


def jumbles(parts, count, longest=12):
    rng = random.Random(0)
    for _ in range(count):
        yield "".join(rng.choices(parts, k=rng.randint(0, longest)))
