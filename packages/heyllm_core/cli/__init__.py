"""What makes the executables behave alike: flags, signals and error reporting."""
