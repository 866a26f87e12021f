"""Work that goes beyond one run: comparing two, cutting out a part, planning fusions."""
