"""`--faults`: plants the usual faults in each green tapped case, and sees what its app does."""
