"""Pass rates that are corrected for the judge's errors, by the labels of people."""
