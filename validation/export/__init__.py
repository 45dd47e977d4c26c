"""For devices that cannot run Python: inputs go out as files, and outputs come back as files."""
