"""How a case, an attempt or a model's reply ended."""

import enum


class Status(enum.StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNVERIFIED = "unverified"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"
    HALTED = "halted"
    PENDING = "pending"


RED = (Status.FAIL, Status.INCONCLUSIVE)


class Finish(enum.StrEnum):
    STOP = "stop"
    LENGTH = "length"
    REFUSED = "refused"
