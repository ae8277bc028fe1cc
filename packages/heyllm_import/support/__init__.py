"""Files that are copied into an imported suite. They need Python 3.9, and not heyllm."""
