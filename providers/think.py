"""Parts a leading `<think>` block from the answer, wherever the stream splits it."""

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    """`feed` and `flush` return (reasoning, text). Once `passed`, the rest is all text."""

    def __init__(self) -> None:
        self.passed = False
        self._state = "before"
        self._blank: list[str] = []
        self._held = ""

    def feed(self, piece: str) -> tuple[str, str]:
        held, self._held, thought = self._held + piece, "", ""
        if self._state == "before":
            start = held.lstrip()
            self._blank.append(held[: len(held) - len(start)])
            if start.startswith(OPEN):
                self._state, held = "inside", start[len(OPEN) :]
            elif OPEN.startswith(start):
                self._held = start
                return "", ""
            else:
                self.passed = True
                return "", "".join(self._blank) + start
        if self._state == "inside":
            thought, closed, held = held.partition(CLOSE)
            if not closed:
                cut = thought.rfind("<")
                if cut >= 0 and CLOSE.startswith(thought[cut:]):
                    thought, self._held = thought[:cut], thought[cut:]
                return thought, ""
            self._state = "after"
        text = held.lstrip()
        self.passed = bool(text)
        return thought, text

    def flush(self) -> tuple[str, str]:
        if self._state == "before":
            return "", "".join(self._blank) + self._held
        return self._held, ""
