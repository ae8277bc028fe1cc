"""Tables of cases that one run covers. A row is a case, its status, and words about it."""


def cases_of(table):
    return {name: row[0] for name, row in table.items()}


def check_row(ran, table, name):
    _, status, *words = table[name]
    assert ran.statuses[name] == status, ran.says(name)
    for expected in words:
        assert expected in ran.says(name)
