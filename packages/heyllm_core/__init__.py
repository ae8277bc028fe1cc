"""What two or more heyllm tools share. Private: any name here may change in any release."""

__all__: list[str] = []
__version__ = "0.1.0"
