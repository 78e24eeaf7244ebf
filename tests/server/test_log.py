from ontoken.providers import TokenDelta
from ontoken.server.log import KEEP_BYTES, MemoryLog


def test_finished_turns_are_dropped_by_their_size_however_few_their_events():
    log, turns = MemoryLog(), [str(number) for number in range(12)]
    for turn_id in turns:
        run = log.open(turn_id, 0)
        run.append(TokenDelta("x" * (KEEP_BYTES // 4)))
        run.close(final=True)
    assert [turn_id for turn_id in turns if log.read(turn_id, 0, 0)] == turns[-4:]
