"""Blame inside an app that calls the model itself, through the tap."""
