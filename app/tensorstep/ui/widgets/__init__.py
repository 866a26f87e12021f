"""Widgets, colours and icons that know nothing of a run, and that many panels use."""
