from heyllm_core.cli.entry import enter


def _main() -> None:
    enter("heyllm_import.cli")


if __name__ == "__main__":
    _main()
