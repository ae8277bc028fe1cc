"""Models behind one interface. Each wire format is one module."""
