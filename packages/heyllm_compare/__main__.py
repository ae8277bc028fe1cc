from heyllm_core.cli.entry import enter


def _main() -> None:
    enter("heyllm_compare.cli")


if __name__ == "__main__":
    _main()
